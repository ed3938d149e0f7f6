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
valid_share: 0.1  # [float >= 0, < 0.5] recordings held out where the data names no validation split
test_share: 0.05  # [float >= 0, < 0.5] recordings held out where it names no validation or test split
max_held_out_hours: 10.0  # [float > 0] about the most that either share takes
min_duration: 0.1  # [float >= 0.03] seconds; shorter clips are left out
max_duration: null  # [float > 0] seconds; longer clips are left out
channel: null  # [int >= 0] the channel to use, counted from 0; null averages them all
verify_audio: false  # decode every file during the scan, not at its first use
recheck_data: true  # on a restart, list data_folder again to see whether it changed
update_seconds: !ref '<batch_size> * <window_seconds>'  # [float > 0] audio per optimizer update, over all ranks
micro_batch_seconds: !ref '<micro_batch_size> * <window_seconds>'  # [float > 0] audio per forward pass; lower it if memory runs out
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
lr: 0.003  # [float >= 0] the peak learning rate
warmup_share: 0.05  # [float >= 0, <= 1] the part of the schedule in which the rate rises
warmup_steps: null  # [int >= 0] or so many steps, whatever the length of the schedule
hold_share: 0.0  # [float >= 0, <= 1] the part in which it then stays at its peak
lr_decay: "linear"  # [linear | cosine | exponential | late | constant] how it then falls; late is over the last fifth
final_lr_share: 0.0  # [float >= 0, <= 1] where it ends, as a share of the peak
weight_decay: 0.05  # [float >= 0] never applied to biases and norms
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
valid_every: 300  # [int >= 0] updates between validations; 0 validates only at the end
max_eval_batches: 2  # [int >= 1] score only this many micro-batches of a split
checkpoint_every: 300  # [int >= 0] updates between checkpoints; 0 turns this off
checkpoint_minutes: 30.0  # [null | float >= 0] also save when the last checkpoint is this old
keep_checkpoints: 3  # [int >= 1] how many recent checkpoints stay, besides the best and the last healthy one
milestone_every: null  # [int >= 1] save at multiples of this step, and keep those for good
checkpoint: "last"  # [last | best | int >= 0] the checkpoint that is tested and exported; last skips unhealthy ones
best_metric: "label_cmap"  # the validation metric that decides which checkpoint is best
best_is: "highest"  # [lowest | highest]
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
  example_seconds: !ref '<window_seconds>'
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
datasets: []  # several sets in data_folder, each {folder, name, table, weight, split, classes}; see README.md
label_column: "voice"  # [text] the tables' column of labels; null guesses (label, class, category, species, ...)
label_separator: ";"  # between the labels in one cell
background_labels:
- nocall
- background
fold_column: "fold"  # the column that the next two keys look in
valid_fold: null  # [text] the fold to validate on; null holds out valid_share of the rest
test_fold: null  # [text] the fold to test on
group_column: null  # [text] rows that agree in this column, such as a site, stay on one side of the split
raven_overlap: 0.5  # [float >= 0, <= 0.95] the share that training windows of a Raven-annotated recording overlap by
raven_min_seconds: 0.25  # [float >= 0] a window has a selection's label if it holds this much of it, or half of it
sample_rate: 8000  # [int >= 1000, <= 500000] audio is resampled to this
window_seconds: 1.0  # [float >= 0.1, <= 600] what the model hears at once
cache_megabytes: 500.0  # [float >= 0] decoded short clips that each loader process keeps in memory
taxonomy: null  # [text] a table with a row per label; other columns, such as genus and family, become heads
head_weights: null  # [object] such as {genus: 0.1}; null gives genus, family and order, or else all columns, 0.001
batch_size: 8  # [int >= 1] windows per update, over all ranks
micro_batch_size: 4  # [int >= 1] windows per forward pass, and for batch norm; lower it if memory runs out
hop_samples: 160  # [int >= 1] between frames
frame_samples: 64  # [int >= 4, <= 8192] of the Hann window; the FFT has the next power of two
mel_bands: 8  # [int >= 1, <= 1024]
mel_low_hz: 50.0  # [float >= 0]
mel_high_hz: null  # [float > 0] null is half the sample rate
mel_power: 1  # [int >= 1, <= 2] 1 for magnitudes, 2 for powers
scaling: "log"  # [pcen | log] PCEN evens out steady background noise
pcen_smoothing: 0.01  # [float > 0, <= 1] each frame's share in the running level
pcen_gain: 0.8  # [float >= 0] the power of that level that a band is divided by
pcen_bias: 0.01  # [float > 0] added before the root
pcen_root: 4.0  # [float > 0] compresses the result
log_floor: 1.0e-05  # [float > 0] with log scaling, quieter bands count as this
backbone: "cnn"  # [efficientnet | cnn | wav2vec] for the last, use wav2vec.yaml
efficientnet_size: 1  # [int >= 0, <= 7] B0 to B7
cnn_channels:
- 8
- 16
wav2vec_layer: null  # [int >= 0] the Transformer layer that is pooled; null is the output
freeze_wav2vec: true  # False tunes its Transformer too
dropout: 0.2  # [float >= 0, < 1] on the embedding
min_peak: 0.07  # [float > 0] each training window is scaled to a peak between this
max_peak: 0.5  # [float > 0] and this
eval_peak: 0.2  # [float > 0] the peak in evaluation and in the export
mixed_share: 0.6  # [float >= 0, <= 1] windows that get another added, with the labels of both
low_pass_share: 0.3  # [float >= 0, <= 1] windows whose high bands are damped, as by distance
masks: 2  # [int >= 0, <= 100] spans of time, and as many of frequency, hidden in each spectrogram
time_mask_share: 0.1  # [float >= 0, <= 1] the longest span, as a share of the frames
band_mask_share: 0.1  # [float >= 0, <= 1] the same for bands
export_outputs: []  # some of the heads' names, embedding and frontend; empty means all
export_batch_size: null  # [int >= 1, <= 1024] a fixed number of windows; null leaves it free
export_fp16: false  # also write model.fp16.onnx, whose weights take half the space
window_reader: !new:classifier_augment.WindowReader
  sample_rate: !ref '<sample_rate>'
  seconds: !ref '<window_seconds>'
  cache_megabytes: !ref '<cache_megabytes>'
augmentation: !new:classifier_augment.Augmentation
  min_peak: !ref '<min_peak>'
  max_peak: !ref '<max_peak>'
  mixed_share: !ref '<mixed_share>'
  low_pass_share: !ref '<low_pass_share>'
  masks: !ref '<masks>'
  time_mask_share: !ref '<time_mask_share>'
  band_mask_share: !ref '<band_mask_share>'
heads: !apply:classifier_heads.choose_heads
  run_folder: !ref '<output_folder>'
  mode: !ref '<mode>'
  taxonomy: !ref '<taxonomy>'
  weights: !ref '<head_weights>'
mel: !new:classifier_frontend.MelSpectrogram
  sample_rate: !ref '<sample_rate>'
  hop: !ref '<hop_samples>'
  length: !ref '<frame_samples>'
  bands: !ref '<mel_bands>'
  low_hz: !ref '<mel_low_hz>'
  high_hz: !ref '<mel_high_hz>'
  power: !ref '<mel_power>'
model: !apply:classifier_model.build_model
  heads: !ref '<heads>'
  backbone: !ref '<backbone>'
  init_from: !ref '<init_from>'
  sample_rate: !ref '<sample_rate>'
  window_seconds: !ref '<window_seconds>'
  dropout: !ref '<dropout>'
  mel: !ref '<mel>'
  scaling: !ref '<scaling>'
  parts:
    pcen: !name:classifier_frontend.PCEN
      smoothing: !ref '<pcen_smoothing>'
      gain: !ref '<pcen_gain>'
      bias: !ref '<pcen_bias>'
      root: !ref '<pcen_root>'
    log: !name:classifier_frontend.LogScaling
      floor: !ref '<log_floor>'
    efficientnet: !name:classifier_backbones.EfficientNet
      size: !ref '<efficientnet_size>'
    cnn: !name:classifier_backbones.SmallCNN
      bands: !ref '<mel_bands>'
      channels: !ref '<cnn_channels>'
    wav2vec: !name:classifier_backbones.Wav2Vec
      source: !ref '<init_from>'
      layer: !ref '<wav2vec_layer>'
      frozen: !ref '<freeze_wav2vec>'
      gradient_checkpointing: !ref '<gradient_checkpointing>'
modules:
  model: !ref '<model>'
loss: !name:classifier_loss.sigmoid_cross_entropy ''  # or classifier_loss.focal, or your own, per clip and class
