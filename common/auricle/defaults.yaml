# The options that every recipe has. A recipe's YAML changes one by naming it again.
# Brackets at the start of a comment say what the key accepts. Braces at its end say that it is `free` to change on
# a restart, and which release added it; config/keys.py has the rest.

# Input and output
data_folder: null  # [text] folder of audio, searched recursively {free}
output_folder: null  # [text] the run folder; null means results/<recipe>/<YAML's name> {free}
mode: train  # [train | prepare | check | evaluate | export | watch] check says what the run would cost; prepare only scans {free}
seed: 1  # [int] decides initialisation, data order, crops, masks and dropout
init_from: null  # [model] weights to start from: a model folder or a hub name
warm_start: null  # [text] a run, checkpoint or export: a new run takes those of its weights that fit
accept_changes: False  # carry on although settings or data differ from those the run began with {free}
overwrite: False  # replace files in the run folder that Auricle did not write, or that were edited since {free, added: 2}

# Finding the data
train_csv: null  # [text] your own table of clips, in place of a scan of data_folder {free, scan}
valid_csv: null  # [text] the same for validation {free, scan}
test_csv: null  # [text] the same for the final test {free, scan}
audio_column: null  # [text] the tables' column of paths; null guesses (wav, path, file_name, ...) {scan}
text_column: null  # [text] their column of transcripts; null guesses (wrd, text, sentence, ...) {scan}
speaker_column: null  # [text] their column of speakers; null guesses (speaker, speaker_id, client_id, ...) {scan, added: 2, before: null}
encoding: null  # [text] the code page of tables and text that are not Unicode, such as cp1252; with null they are refused {free, scan, added: 2, before: null}
tier: null  # [text | list of text] names or patterns of the ELAN or Praat tiers with the transcripts; null takes the only one {scan, added: 2, before: null}
max_overlap: 0.2  # [float >= 0, <= 1] an annotation is left out if others of those tiers cover more of it {scan, added: 2}
use_listings: True  # follow a corpus's own tables in data_folder; False takes every audio file {scan}
use_split_folders: True  # folders whose first word is train, dev, valid or test are those splits {scan}
split_column: split  # [null | text] the tables' column that says train, valid or test, if they have it {scan, added: 3, before: null}
valid_share: 0.05  # [float >= 0, < 0.5] held out where the data names no validation split {scan}
test_share: 0.05  # [float >= 0, < 0.5] held out where it names no validation or test split {scan}
group_column: null  # [text] speaker, or another column: clips that agree in it stay on one side of the split {scan, added: 2, before: null}
hold_out: auto  # [auto | recordings] auto holds out whole speakers if there are four or more, and for classes also sites, folds or sources {scan, added: 3, before: recordings}
remember_splits: True  # in later runs on this data, what was held out stays so, and what was trained on is never held out {scan, added: 3, before: False}
match_held_out: sound  # [sound | path] how held-out audio is known in the training data; sound also finds copies and pieces, and decodes all the audio once {added: 3, before: path}
max_held_out_hours: 10.0  # [float > 0] about the most that either share takes {scan}
min_duration: 0.1  # [float >= 0.03] seconds; shorter clips are left out {scan}
max_duration: null  # [float > 0] seconds; longer clips are not trained on {scan}
channel: null  # [int >= 0] the channel to use, counted from 0; null averages them all {scan}
verify_audio: False  # decode every file during the scan, not at its first use {free, scan}
recheck_data: True  # on a restart, list data_folder again to see whether it changed {free}

# Cleaning; clips with labels are kept or left out whole, and never cut
speech_only: False  # keep only speech, cut at pauses {added: 2, before: False}
speech_threshold: 0.8  # [float > 0, < 1] the detector's probability that counts as speech; lower keeps more {added: 2}
speech_pause_seconds: 0.5  # [float >= 0] a pause this long is cut out {added: 2}
speech_max_seconds: 30.0  # [float >= 1] longer speech is cut at its clearest pauses {added: 2}
drop_duplicates: False  # keep only the first copy of audio that comes again, also re-encoded or inside a longer recording {added: 2, before: False}

# Batches
update_seconds: 120.0  # [float > 0] audio per optimizer update, over all ranks
micro_batch_seconds: 60.0  # [auto | float > 0] audio per forward pass; auto fits it to the memory and ranks at the first start
min_accumulation: 1  # [int >= 1] the fewest micro-batches in an update, over all ranks
fixed_accumulation: null  # [int >= 1] exactly this many micro-batches, whatever update_seconds says
update_ramp_steps: 0  # [int >= 0] steps over which the update grows to update_seconds
update_ramp_from: 0.25  # [float > 0, <= 1] the share of update_seconds that the ramp starts at
length_buckets: 32  # [int >= 1, <= 512] the most groups of like length; each gives two batch shapes at most
sorting: random  # [random | ascending | descending] the order of clip lengths within an epoch
shards_at_once: 8  # [null | int >= 1] tars or parquet row groups whose clips are mixed at a time; null mixes all {added: 2}

# Length of the run, in optimizer updates
max_steps: 1000  # [auto | int >= 0] stop after this many updates; in ctc, auto follows the amount of training audio {rescores}
max_epochs: null  # [int >= 1] or after this many passes over the data {rescores}
max_minutes: null  # [float > 0] save and stop before this job has run so long; the same command carries on {free}
fit_schedule: False  # the first start chooses max_steps, so that the run finishes, with its scoring, within max_minutes {added: 3, before: False}
schedule_steps: null  # [int >= 0] the length of the schedules; null means max_steps at the first start

# Optimisation
lr: 5e-4  # [float >= 0] the peak learning rate
warmup_share: 0.08  # [float >= 0, <= 1] the part of the schedule in which the rate rises
warmup_steps: null  # [int >= 0] or so many steps, whatever the length of the schedule
hold_share: 0.0  # [float >= 0, <= 1] the part in which it then stays at its peak
lr_decay: linear  # [linear | cosine | exponential | late | constant] how it then falls; late is over the last fifth
final_lr_share: 0.0  # [float >= 0, <= 1] where it ends, as a share of the peak
weight_decay: 0.01  # [float >= 0] never applied to biases and norms
max_grad_norm: null  # [float] clip the gradient of all parameters to this norm; null, 0 or less turns it off
ema_decay: null  # [float >= 0, < 1] evaluate and export a moving average of the weights, with this decay per update
ema_warm_up: True  # the decay starts low, so that a short run is not averaged with its random start

# Hardware
device: auto  # [text] auto, cpu, cuda, cuda:N, or mps for an Apple GPU {free}
precision: auto  # [auto | fp32 | bf16 | fp16] auto takes bf16 where the hardware has it, else fp32 {free}
parallel: ddp  # [ddp | fsdp] with ddp each rank holds the whole model; with fsdp a node's ranks share one {free, added: 2}
compile: False  # run the model through torch.compile
gradient_checkpointing: False  # compute activations again in the backward pass, to save memory
num_workers: auto  # [auto | int >= 0] loader processes per rank {free}
num_threads: auto  # [auto | int >= 1] compute threads per rank {free}
audio_cache_gb: 2.0  # [float >= 0] memory per node for decoded training audio, at most a quarter of all; 1 holds 4 hours {free, added: 2}
timeout_minutes: 180.0  # [float > 0] how long ranks wait for each other, also while one prepares the data {free}
hang_minutes: 15.0  # [float > 0] the same inside an update, where a long wait means that a rank has hung {free, added: 2}

# Logging, validation and checkpoints
log_every: 100  # [int >= 1] updates per line of metrics {free}
valid_every: 1000  # [int >= 0] updates between validations; 0 validates only at the end {free}
max_eval_batches: null  # [int >= 1] score only this many micro-batches of a split {free, rescores}
checkpoint_every: 1000  # [int >= 0] updates between checkpoints; 0 turns this off {free}
checkpoint_minutes: 30.0  # [null | float >= 0] also save when the last checkpoint is this old {free}
save_in_background: True  # train on while a copy of the state is written; the copy takes host memory {free, added: 2}
keep_checkpoints: 3  # [int >= 1] how many recent checkpoints stay, besides the best and the last healthy one {free}
milestone_every: null  # [int >= 1] save at multiples of this step, and keep those for good {free}
checkpoint: last  # [last | best | int >= 0] the checkpoint that is tested and exported; last skips unhealthy ones {free, rescores}
best_metric: loss  # the validation metric that decides which checkpoint is best {free, rescores}
best_is: lowest  # [lowest | highest] which end of best_metric is good {free, rescores}
profile_steps: []  # [list of int >= 1] a first and a last step, such as [10, 12], to write a profiler trace of {free}
tensorboard: False  # write TensorBoard events into the run folder {free}
wandb_project: null  # [text] log to this Weights & Biases project; nothing is sent without it {free}
wandb_entity: null  # [text] the team or user that owns the project {free}
wandb_name: null  # [text] the run's name there {free}
extra_loggers: []  # [object] !name: entries that make an auricle.reporting.Logger from the run folder's path, for training {free, added: 2}

# mode=check
check_micro_batches: 6  # [int >= 1] how many are timed, besides the largest {free}
check_cleaning_minutes: 10.0  # [float >= 0] the audio that is sampled for advice on cleaning {free, added: 2}

# mode=watch: a second process that scores each new checkpoint of a run, into its watch/ folder
watch_export: False  # also export each checkpoint {free}
watch_test: False  # also score the test split {free}
watch_poll_seconds: 30.0  # [float > 0] how often it looks {free}
watch_timeout_minutes: 240.0  # [float > 0] it stops after so long without a new checkpoint {free}

# Guards
max_nonfinite_updates: 10  # [int >= 1] stop after this many skipped updates in a row {free}
max_failed_share: 0.2  # [float >= 0, <= 1] save and stop when more of the recent clips cannot be read {free}
guards: []  # [object] watchers of the metrics, such as auricle.training.CollapseGuard {free}

# The parts of the loop
ranks: !new:auricle.training.Ranks  # {free}
  device: !ref <device>
  timeout_minutes: !ref <timeout_minutes>
  hang_minutes: !ref <hang_minutes>
this_run: !new:auricle.run.RunContext  # {free, added: 2}
  folder: !ref <output_folder>
  mode: !ref <mode>
step_counter: !new:auricle.training.StepCounter
  max_steps: !ref <max_steps>
  max_epochs: !ref <max_epochs>
accumulation: !new:auricle.training.Accumulation
  update_seconds: !ref <update_seconds>
  min_accumulation: !ref <min_accumulation>
  fixed: !ref <fixed_accumulation>
  ramp_steps: !ref <update_ramp_steps>
  ramp_from: !ref <update_ramp_from>
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  length_buckets: !ref <length_buckets>
  sorting: !ref <sorting>
optimizer: !name:torch.optim.AdamW  # any torch optimizer; the schedule sets its rate
  weight_decay: !ref <weight_decay>
lr_schedule: !new:auricle.training.LearningRateSchedule
  peak: !ref <lr>
  steps: !ref <schedule_steps>
  warmup_share: !ref <warmup_share>
  warmup_steps: !ref <warmup_steps>
  hold_share: !ref <hold_share>
  decay: !ref <lr_decay>
  final_share: !ref <final_lr_share>
checkpointer: !new:auricle.training.Checkpointer  # {free}
  checkpoints_dir: !ref <output_folder>/save
  keep: !ref <keep_checkpoints>
  milestone_every: !ref <milestone_every>
  best_metric: !ref <best_metric>
  best_is: !ref <best_is>
