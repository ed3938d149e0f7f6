data_folder: "speech"  # [text] folder of audio, searched recursively
output_folder: "run"  # [text] the run folder; null means results/<recipe>/<YAML's name>
mode: "train"  # [train | prepare | check | evaluate | export | watch] check says what the run would cost; prepare only scans
seed: 1  # [int] decides initialisation, data order, crops, masks and dropout
init_from: null  # [model] weights to start from: a model folder or a hub name
warm_start: null  # [text] a run, checkpoint or export: a new run takes those of its weights that fit
accept_changes: false  # carry on although settings or data differ from those the run began with
train_csv: null  # [text] your own table of clips, in place of a scan of data_folder
valid_csv: null  # [text] the same for validation
test_csv: null  # [text] the same for the final test
audio_column: null  # [text] the tables' column of paths; null guesses (wav, path, file_name, ...)
text_column: null  # [text] their column of transcripts; null guesses (wrd, text, sentence, ...)
use_listings: true  # follow a corpus's own tables in data_folder; False takes every audio file
use_split_folders: true  # folders named train*, dev*, valid* or test* are those splits
valid_share: 0.05  # [float >= 0, < 0.5] recordings held out where the data names no validation split
test_share: 0.05  # [float >= 0, < 0.5] recordings held out where it names no validation or test split
max_held_out_hours: 10.0  # [float > 0] about the most that either share takes
min_duration: 0.1  # [float >= 0.03] seconds; shorter clips are left out
max_duration: null  # [float > 0] seconds; longer clips are left out
channel: null  # [int >= 0] the channel to use, counted from 0; null averages them all
verify_audio: false  # decode every file during the scan, not at its first use
recheck_data: true  # on a restart, list data_folder again to see whether it changed
update_seconds: !ref '<batch_size>'  # [float > 0] audio per optimizer update, over all ranks
micro_batch_seconds: !ref '<micro_batch_size>'  # [float > 0] audio per forward pass; lower it if memory runs out
min_accumulation: 1  # [int >= 1] the fewest micro-batches in an update, over all ranks
fixed_accumulation: null  # [int >= 1] exactly this many micro-batches, whatever update_seconds says
update_ramp_steps: 0  # [int >= 0] steps over which the update grows to update_seconds
update_ramp_from: 0.25  # [float > 0, <= 1] the share of update_seconds that the ramp starts at
length_buckets: 32  # [int >= 1, <= 512] the most groups of like length; each gives two batch shapes at most
sorting: "random"  # [random | ascending | descending] the order of clip lengths within an epoch
max_steps: 6  # [int >= 0] stop after this many updates
max_epochs: null  # [int >= 1] or after this many passes over the data
max_minutes: null  # [float > 0] save and stop before this job has run so long; the same command carries on
schedule_steps: 6  # [int >= 0] the length of the schedules; null means max_steps at the first start
lr: 0.004  # [float >= 0] the peak learning rate
warmup_share: 0.08  # [float >= 0, <= 1] the part of the schedule in which the rate rises
warmup_steps: 4  # [int >= 0] or so many steps, whatever the length of the schedule
hold_share: 0.0  # [float >= 0, <= 1] the part in which it then stays at its peak
lr_decay: "linear"  # [linear | cosine | exponential | late | constant] how it then falls; late is over the last fifth
final_lr_share: 0.0  # [float >= 0, <= 1] where it ends, as a share of the peak
weight_decay: 0.01  # [float >= 0] never applied to biases and norms
max_grad_norm: 1.0  # [float] clip the gradient of all parameters to this norm; null, 0 or less turns it off
ema_decay: 0.99  # [float >= 0, < 1] evaluate and export a moving average of the weights, with this decay per update
ema_warm_up: true  # the decay starts low, so that a short run is not averaged with its random start
device: "cpu"  # [text] auto, cpu, cuda or cuda:N
precision: "fp32"  # [auto | fp32 | bf16 | fp16] auto takes bf16 where the hardware has it, else fp32
compile: false  # run the model through torch.compile
gradient_checkpointing: false  # compute activations again in the backward pass, to save memory
num_workers: "auto"  # [auto | int >= 0] loader processes per rank
num_threads: 1  # [auto | int >= 1] compute threads per rank
timeout_minutes: 180.0  # [float > 0] how long ranks wait for each other, also while one prepares the data
log_every: 2  # [int >= 1] updates per line of metrics
valid_every: 500  # [int >= 0] updates between validations; 0 validates only at the end
max_eval_batches: 2  # [int >= 1] score only this many micro-batches of a split
checkpoint_every: 500  # [int >= 0] updates between checkpoints; 0 turns this off
checkpoint_minutes: 30.0  # [null | float >= 0] also save when the last checkpoint is this old
keep_checkpoints: 3  # [int >= 1] how many recent checkpoints stay, besides the best and the last healthy one
milestone_every: null  # [int >= 1] save at multiples of this step, and keep those for good
checkpoint: "last"  # [last | best | int >= 0] the checkpoint that is tested and exported; last skips unhealthy ones
best_metric: "loss"  # the validation metric that decides which checkpoint is best
best_is: "lowest"  # [lowest | highest]
profile_steps: []  # a first and a last step, such as [10, 12], to write a profiler trace of
tensorboard: false  # write TensorBoard events into the run folder
wandb_project: null  # [text] log to this Weights & Biases project; nothing is sent without it
wandb_entity: null  # [text] the team or user that owns the project
wandb_name: null  # [text] the run's name there
check_micro_batches: 6  # [int >= 1] how many are timed, besides the largest
watch_export: false  # also export each checkpoint
watch_test: false  # also score the test split
watch_poll_seconds: 30.0  # [float > 0] how often it looks
watch_timeout_minutes: 240.0  # [float > 0] it stops after so long without a new checkpoint
max_nonfinite_updates: 10  # [int >= 1] stop after this many skipped updates in a row
max_failed_share: 0.2  # [float >= 0, <= 1] save and stop when more of the recent clips cannot be read
guards: []  # [object] watchers of the metrics, such as auricle.CollapseGuard
ranks: !new:auricle.Ranks
  device: !ref '<device>'
  timeout_minutes: !ref '<timeout_minutes>'
step_counter: !new:auricle.StepCounter
  max_steps: !ref '<max_steps>'
  max_epochs: !ref '<max_epochs>'
accumulation: !new:auricle.Accumulation
  update_seconds: !ref '<update_seconds>'
  min_accumulation: !ref '<min_accumulation>'
  fixed: !ref '<fixed_accumulation>'
  ramp_steps: !ref '<update_ramp_steps>'
  ramp_from: !ref '<update_ramp_from>'
batching: !new:auricle.Batching
  micro_batch_seconds: !ref '<micro_batch_seconds>'
  example_seconds: 1.0
optimizer: !name:auricle.Muon  # any torch optimizer; the schedule sets its rate
  weight_decay: !ref '<weight_decay>'
lr_schedule: !new:auricle.LearningRateSchedule
  peak: !ref '<lr>'
  steps: !ref '<schedule_steps>'
  warmup_share: !ref '<warmup_share>'
  warmup_steps: !ref '<warmup_steps>'
  hold_share: !ref '<hold_share>'
  decay: !ref '<lr_decay>'
  final_share: !ref '<final_lr_share>'
checkpointer: !new:auricle.Checkpointer
  checkpoints_dir: !ref '<output_folder>/save'
  keep: !ref '<keep_checkpoints>'
  milestone_every: !ref '<milestone_every>'
  best_metric: !ref '<best_metric>'
  best_is: !ref '<best_is>'
data_kind: "auto"  # [auto | audio | images] auto is audio if there is any
sample_rate: 8000  # [int >= 1000, <= 500000] audio is resampled to this
frame_samples: 256  # [int >= 16, <= 16384] of the Hann window and the FFT
hop_samples: 128  # [int >= 1] between frames
mel_bands: 8  # [int >= 1, <= 256] a patch's height
patch_frames: 8  # [int >= 4, <= 256] and its width
floor_db: -110.0  # [float] the lowest of the 256 levels, against a full-scale sine
ceiling_db: 0.0  # [float] and the highest
patch_overlap: 0.0  # [float >= 0, <= 0.95] the share that training patches overlap by
image_size: 32  # [int >= 2, <= 256] picture files are scaled and cropped to this square; arrays keep their size
grey: false  # read picture files as one channel, not three
test_last: null  # [int >= 1] test on the last so many images that would otherwise be trained on
flip: false  # mirror half of the training examples; the network is told which
rotate: false  # turn half of them by right angles
schedule: "vp"  # [vp | sp] variance preserving, or a straight path
prediction: "velocity"  # [velocity | noise] what the network gives
importance_sampling: true  # draw times by their weight in the loss; only for velocities
high_noise_share: 0.0  # [float >= 0, <= 0.9] examples that train only on high noise: better shaped samples in a short run
second_order_weight: 0.0  # [float >= 0] of the second-order loss; see second_order.yaml
channels: 8  # [int >= 2] the U-Net's width
depth: 0  # [int >= 0] its residual blocks on the way down
fourier_cycles:
- 2
- 4
- 8
- 16
- 32
- 64
- 128
fade_fourier: true  # each fades out where the noise is wider than its wave, which makes the ODE far cheaper
fold: 2  # [int >= 1] squares of this many pixels become one place; 2 leaves a quarter of the places
overview_width: 0  # [int >= 0] of a perceptron that sees the whole picture, for a U-Net too shallow to; 0 is none
dropout: 0.1  # [float >= 0, < 1]
batch_size: 32  # [int >= 1] examples per update, over all ranks
micro_batch_size: 16  # [int >= 1] examples per forward pass; lower it if memory runs out
bound_draws: 1  # [int >= 1] times per example for the variational bound
valid_ode_examples: 0  # [int >= 0 | null] how many of the split also get the ODE's likelihood; null is all
test_ode_examples: 1  # [int >= 0] the same for the test split
ode_tolerance: 0.1  # [float > 0, < 1] relative and absolute
ode_max_evaluations: 10000  # [int >= 10] a solve that needs more is an error
ode_trace: "hutchinson"  # [hutchinson | exact] exact takes a backward pass for each dimension
dequantisation: "truncated_normal"  # [truncated_normal | uniform]
importance_samples: 1  # [int >= 1] more give a tighter bound, at a solve each
ode_draws: 1  # [int >= 1] bounds that are averaged for each example
logged_samples: 1  # [int >= 0, <= 1024] in the grid that each validation draws
logged_samples_tolerance: 0.1  # [float > 0, < 1] of the solver, for that grid
model: !apply:diffusion_model.build_model
  init_from: !ref '<init_from>'
  run_folder: !ref '<output_folder>'
  dropout: !ref '<dropout>'
  spectrogram:
  - !ref '<sample_rate>'
  - !ref '<frame_samples>'
  - !ref '<hop_samples>'
  - !ref '<mel_bands>'
  - !ref '<patch_frames>'
  - !ref '<floor_db>'
  - !ref '<ceiling_db>'
  schedule: !ref '<schedule>'
  prediction: !ref '<prediction>'
  unet:
    channels: !ref '<channels>'
    depth: !ref '<depth>'
    cycles: !ref '<fourier_cycles>'
    fade: !ref '<fade_fourier>'
    fold: !ref '<fold>'
    overview_width: !ref '<overview_width>'
modules:
  model: !ref '<model>'
likelihood: !new:diffusion_ode.Likelihood
  solver: !new:diffusion_ode.Solver
    tolerance: !ref '<ode_tolerance>'
    max_evaluations: !ref '<ode_max_evaluations>'
  trace: !ref '<ode_trace>'
  dequantisation: !ref '<dequantisation>'
  importance_samples: !ref '<importance_samples>'
  draws: !ref '<ode_draws>'
logging_solver: !new:diffusion_ode.Solver
  tolerance: !ref '<logged_samples_tolerance>'
  max_evaluations: !ref '<ode_max_evaluations>'
