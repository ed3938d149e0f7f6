data_folder: "data"  # [text] folder of audio, searched recursively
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
lr: 0.02  # [float >= 0] the peak learning rate
warmup_share: 0.02  # [float >= 0, <= 1] the part of the schedule in which the rate rises
warmup_steps: null  # [int >= 0] or so many steps, whatever the length of the schedule
hold_share: 0.0  # [float >= 0, <= 1] the part in which it then stays at its peak
lr_decay: "cosine"  # [linear | cosine | exponential | late | constant] how it then falls; late is over the last fifth
final_lr_share: 0.0  # [float >= 0, <= 1] where it ends, as a share of the peak
weight_decay: 0.0  # [float >= 0] never applied to biases and norms
max_grad_norm: null  # [float] clip the gradient of all parameters to this norm; null, 0 or less turns it off
ema_decay: null  # [float >= 0, < 1] evaluate and export a moving average of the weights, with this decay per update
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
max_eval_batches: null  # [int >= 1] score only this many micro-batches of a split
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
optimizer: !name:torch.optim.NAdam  # any torch optimizer; the schedule sets its rate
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
model: "model/model.onnx"  # [text] an ONNX file with one input, or an export folder; it is only read
unmodified_model: null  # [text] the original, if model is already a rewrite: its outputs are then the targets
input_tensor: null  # [text] where the block begins; with neither named, it is the costliest that the replacement fits
output_tensor: null  # [text] where it ends; blocks.py lists the choices
input_shape: []  # of one example, such as [3, 224, 224], if the model leaves it free
copied_files:
- model.json
- config.json
- preprocessor_config.json
- labels.txt
sample_rate: null  # [int >= 100] for audio; null takes it from the model.json beside the model
window_overlap: 0.5  # [float >= 0, <= 0.95] the share that training windows of audio overlap by
replacement: "depthwise_separable"  # [fully_connected | convolution | depthwise_separable | custom]
custom_replacement: null  # [object] such as !name:my_blocks.Small, which is called with the two shapes
kernel_size: 3  # [int >= 1]
depth_multiplier: 1  # [int >= 1] depthwise filters for each channel
activation: "auto"  # [auto | relu | relu6 | none] auto is the block's commonest, or none if the block ends without one
downsample: "auto"  # [auto | stride | max_pool] auto pools if the block does
structure: "plain"  # [plain | group_sparse | sparse | clustered] of all weights but the depthwise ones
sparsity_zeros: 2  # [int >= 1] group_sparse: so many zeros
sparsity_group: 4  # [int >= 2] in every so many weights along the input channels
first_sparsity: 0.25  # [float >= 0, < 1] sparse: the share of zeros at the start,
last_sparsity: 0.5  # [float >= 0, < 1] and at the end
clusters: 16  # [int >= 2, <= 256] clustered: the values that a kernel's weights share
int8: "auto"  # [auto | bool] train and export it quantised; auto does if the block was
weight_bits: 7  # [int >= 2, <= 8] of int8 weights; with 8, x86 processors that lack VNNI can overflow
augmentation: "mixup"  # [none | gaussian | mixup | mixout | mix_gaussian_large | mix_gaussian_small]
mixup_strength: null  # [float >= 0] in place of the preset's; above 1 it goes beyond the two examples
gaussian_strength: null  # [float >= 0] in place of the preset's, in standard deviations of the inputs
batch_size: 8  # [int >= 1] examples per update, over all ranks
micro_batch_size: 4  # [int >= 1] examples per forward pass, for batch norm and for mixup
checkpoint_at: []  # steps that each also give a whole model and its report, in models/
latency_runs: 1  # [int >= 1] that the report's latency is the median of
latency_threads: 1  # [int >= 1] that it is measured with
plan: !new:rewrite_plan.Plan
  model: !ref '<model>'
  unmodified_model: !ref '<unmodified_model>'
  input_shape: !ref '<input_shape>'
  input_tensor: !ref '<input_tensor>'
  output_tensor: !ref '<output_tensor>'
  run_folder: !ref '<output_folder>'
  replacement: !ref '<replacement>'
  replacements:
    fully_connected: !name:rewrite_replacements.fully_connected ''
    convolution: !new:rewrite_replacements.Convolution
      kernel_size: !ref '<kernel_size>'
      activation: !ref '<activation>'
      downsample: !ref '<downsample>'
    depthwise_separable: !new:rewrite_replacements.Convolution
      kernel_size: !ref '<kernel_size>'
      activation: !ref '<activation>'
      downsample: !ref '<downsample>'
      depth_multiplier: !ref '<depth_multiplier>'
    custom: !ref '<custom_replacement>'
student: !apply:rewrite_plan.build_student
  plan: !ref '<plan>'
  int8: !ref '<int8>'
  weight_bits: !ref '<weight_bits>'
  structure: !ref '<structure>'
  structures:
    plain: !name:rewrite_structure.Structure ''
    group_sparse: !name:rewrite_structure.GroupSparsity
      zeros: !ref '<sparsity_zeros>'
      group: !ref '<sparsity_group>'
    sparse: !name:rewrite_structure.UnstructuredSparsity
      first: !ref '<first_sparsity>'
      last: !ref '<last_sparsity>'
    clustered: !name:rewrite_structure.Clustering
      clusters: !ref '<clusters>'
recording: !new:rewrite_recording.Recording
  plan: !ref '<plan>'
  sample_rate: !ref '<sample_rate>'
augment: !new:rewrite_augment.Augmentation
  preset: !ref '<augmentation>'
  mixup: !ref '<mixup_strength>'
  gaussian: !ref '<gaussian_strength>'
modules:
  student: !ref '<student>'
