data_folder: "speech"  # [text] folder of audio, searched recursively
output_folder: "run"  # [text] the run folder; null means results/<recipe>/<YAML's name>
mode: "train"  # [train | prepare | check | evaluate | export | watch] check says what the run would cost; prepare only scans
seed: 1  # [int] decides initialisation, data order, crops, masks and dropout
init_from: null  # [model] weights to start from: a model folder or a hub name
warm_start: null  # [text] a run, checkpoint or export: a new run takes those of its weights that fit
accept_changes: false  # carry on although settings or data differ from those the run began with
overwrite: false  # replace files in the run folder that Auricle did not write, or that were edited since
train_csv: null  # [text] your own table of clips, in place of a scan of data_folder
valid_csv: null  # [text] the same for validation
test_csv: null  # [text] the same for the final test
audio_column: null  # [text] the tables' column of paths; null guesses (wav, path, file_name, ...)
text_column: null  # [text] their column of transcripts; null guesses (wrd, text, sentence, ...)
speaker_column: null  # [text] their column of speakers; null guesses (speaker, speaker_id, client_id, ...)
encoding: null  # [text] the code page of tables and text that are not Unicode, such as cp1251; null is cp1252
tier: null  # [text | list of text] names or patterns of the ELAN or Praat tiers with the transcripts; null takes the only one
max_overlap: 0.2  # [float >= 0, <= 1] an annotation is left out if others of those tiers cover more of it
use_listings: true  # follow a corpus's own tables in data_folder; False takes every audio file
use_split_folders: true  # folders named train*, dev*, valid* or test* are those splits
valid_share: 0.05  # [float >= 0, < 0.5] recordings held out where the data names no validation split
test_share: 0.05  # [float >= 0, < 0.5] recordings held out where it names no validation or test split
group_column: null  # [text] speaker, or another column: clips that agree in it stay on one side of the split
max_held_out_hours: 10.0  # [float > 0] about the most that either share takes
min_duration: 0.1  # [float >= 0.03] seconds; shorter clips are left out
max_duration: null  # [float > 0] seconds; longer clips are left out
channel: null  # [int >= 0] the channel to use, counted from 0; null averages them all
verify_audio: false  # decode every file during the scan, not at its first use
recheck_data: true  # on a restart, list data_folder again to see whether it changed
speech_only: false  # keep only speech, cut at pauses
speech_threshold: 0.8  # [float > 0, < 1] the detector's probability that counts as speech; lower keeps more
speech_pause_seconds: 0.5  # [float >= 0] a pause this long is cut out
speech_max_seconds: 30.0  # [float >= 1] longer speech is cut at its clearest pauses
drop_duplicates: false  # keep only the first copy of audio that comes again, also re-encoded or inside a longer recording
update_seconds: 5.0  # [float > 0] audio per optimizer update, over all ranks
micro_batch_seconds: 2.5  # [auto | float > 0] audio per forward pass; auto fits it to the memory and ranks at the first start
min_accumulation: 1  # [int >= 1] the fewest micro-batches in an update, over all ranks
fixed_accumulation: null  # [int >= 1] exactly this many micro-batches, whatever update_seconds says
update_ramp_steps: 0  # [int >= 0] steps over which the update grows to update_seconds
update_ramp_from: 0.25  # [float > 0, <= 1] the share of update_seconds that the ramp starts at
length_buckets: 8  # [int >= 1, <= 512] the most groups of like length; each gives two batch shapes at most
sorting: "random"  # [random | ascending | descending] the order of clip lengths within an epoch
shards_at_once: 8  # [null | int >= 1] tars or parquet row groups whose clips are mixed at a time; null mixes all
max_steps: 6  # [int >= 0] stop after this many updates
max_epochs: null  # [int >= 1] or after this many passes over the data
max_minutes: null  # [float > 0] save and stop before this job has run so long; the same command carries on
schedule_steps: 6  # [int >= 0] the length of the schedules; null means max_steps at the first start
lr: 0.002  # [float >= 0] the peak learning rate
warmup_share: 0.08  # [float >= 0, <= 1] the part of the schedule in which the rate rises
warmup_steps: null  # [int >= 0] or so many steps, whatever the length of the schedule
hold_share: 0.0  # [float >= 0, <= 1] the part in which it then stays at its peak
lr_decay: "linear"  # [linear | cosine | exponential | late | constant] how it then falls; late is over the last fifth
final_lr_share: 0.0  # [float >= 0, <= 1] where it ends, as a share of the peak
weight_decay: 0.01  # [float >= 0] never applied to biases and norms
max_grad_norm: null  # [float] clip the gradient of all parameters to this norm; null, 0 or less turns it off
ema_decay: null  # [float >= 0, < 1] evaluate and export a moving average of the weights, with this decay per update
ema_warm_up: true  # the decay starts low, so that a short run is not averaged with its random start
device: "cpu"  # [text] auto, cpu, cuda or cuda:N
precision: "fp32"  # [auto | fp32 | bf16 | fp16] auto takes bf16 where the hardware has it, else fp32
parallel: "fsdp"  # [ddp | fsdp] with ddp each rank holds the whole model; with fsdp a node's ranks share one
compile: false  # run the model through torch.compile
gradient_checkpointing: false  # compute activations again in the backward pass, to save memory
num_workers: "auto"  # [auto | int >= 0] loader processes per rank
num_threads: 1  # [auto | int >= 1] compute threads per rank
audio_cache_gb: 2.0  # [float >= 0] memory per node for decoded training audio, at most a quarter of all; 1 holds 4 hours
timeout_minutes: 180.0  # [float > 0] how long ranks wait for each other, also while one prepares the data
hang_minutes: 15.0  # [float > 0] the same inside an update, where a long wait means that a rank has hung
log_every: 2  # [int >= 1] updates per line of metrics
valid_every: 600  # [int >= 0] updates between validations; 0 validates only at the end
max_eval_batches: 2  # [int >= 1] score only this many micro-batches of a split
checkpoint_every: 600  # [int >= 0] updates between checkpoints; 0 turns this off
checkpoint_minutes: 30.0  # [null | float >= 0] also save when the last checkpoint is this old
save_in_background: true  # train on while a copy of the state is written; the copy takes host memory
keep_checkpoints: 3  # [int >= 1] how many recent checkpoints stay, besides the best and the last healthy one
milestone_every: null  # [int >= 1] save at multiples of this step, and keep those for good
checkpoint: "last"  # [last | best | int >= 0] the checkpoint that is tested and exported; last skips unhealthy ones
best_metric: "contrastive_loss"  # the validation metric that decides which checkpoint is best
best_is: "lowest"  # [lowest | highest]
profile_steps: []  # [list of int >= 1] a first and a last step, such as [10, 12], to write a profiler trace of
tensorboard: false  # write TensorBoard events into the run folder
wandb_project: null  # [text] log to this Weights & Biases project; nothing is sent without it
wandb_entity: null  # [text] the team or user that owns the project
wandb_name: null  # [text] the run's name there
extra_loggers: []  # [object] !name: entries that make an auricle.reporting.Logger from the run folder's path, for training
check_micro_batches: 6  # [int >= 1] how many are timed, besides the largest
check_cleaning_minutes: 10.0  # [float >= 0] the audio that is sampled for advice on cleaning
watch_export: false  # also export each checkpoint
watch_test: false  # also score the test split
watch_poll_seconds: 30.0  # [float > 0] how often it looks
watch_timeout_minutes: 240.0  # [float > 0] it stops after so long without a new checkpoint
max_nonfinite_updates: 10  # [int >= 1] stop after this many skipped updates in a row
max_failed_share: 0.2  # [float >= 0, <= 1] save and stop when more of the recent clips cannot be read
guards:
- !new:auricle.training.CollapseGuard
  patience: !ref '<collapse_patience>'
  groups: !ref '<codebook_groups>'
- !new:auricle.training.StallGuard
  patience: !ref '<stall_patience>'
  metric: contrastive_loss
  chance: !apply:math.log1p [!ref '<num_distractors>']
  advice: The usual cures are a smaller codebook_size, a lower lr or a larger update_seconds.
ranks: !new:auricle.training.Ranks
  device: !ref '<device>'
  timeout_minutes: !ref '<timeout_minutes>'
  hang_minutes: !ref '<hang_minutes>'
this_run: !new:auricle.run.RunContext
  folder: !ref '<output_folder>'
  mode: !ref '<mode>'
step_counter: !new:auricle.training.StepCounter
  max_steps: !ref '<max_steps>'
  max_epochs: !ref '<max_epochs>'
accumulation: !new:auricle.training.Accumulation
  update_seconds: !ref '<update_seconds>'
  min_accumulation: !ref '<min_accumulation>'
  fixed: !ref '<fixed_accumulation>'
  ramp_steps: !ref '<update_ramp_steps>'
  ramp_from: !ref '<update_ramp_from>'
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref '<micro_batch_seconds>'
  length_buckets: !ref '<length_buckets>'
  sorting: !ref '<sorting>'
  equalise: crop
optimizer: !name:torch.optim.AdamW ''  # any torch optimizer; the schedule sets its rate
lr_schedule: !new:auricle.training.LearningRateSchedule
  peak: !ref '<lr>'
  steps: !ref '<schedule_steps>'
  warmup_share: !ref '<warmup_share>'
  warmup_steps: !ref '<warmup_steps>'
  hold_share: !ref '<hold_share>'
  decay: !ref '<lr_decay>'
  final_share: !ref '<final_lr_share>'
checkpointer: !new:auricle.training.Checkpointer
  checkpoints_dir: !ref '<output_folder>/save'
  keep: !ref '<keep_checkpoints>'
  milestone_every: !ref '<milestone_every>'
  best_metric: !ref '<best_metric>'
  best_is: !ref '<best_is>'
crop_seconds: 2.0  # [float >= 0.2] longer recordings are cut into pieces of this length
eval_crop_seconds: 4.0  # [float >= 0.2] the same for validation and test; null means crop_seconds
normalise: "auto"  # [auto | bool] zero mean and unit variance per clip; auto follows init_from, and else is True
augment: null  # [object] a speechbrain.augment.augmenter.Augmenter, applied to each training clip
conv_channels: 16  # [null | int >= 1] width of the seven convolutions
conv_norm: "group"  # [null | group | layer] group is the Base style; layer is that of Large and XLS-R
conv_bias: false  # [null | bool] whether the convolutions have a bias
pre_norm: true  # [null | bool] layer norm before each Transformer block, not after it
hidden_size: 32  # [null | int >= 1] width of the Transformer
num_layers: 1  # [null | int >= 1] its depth
num_heads: 4  # [null | int >= 1] attention heads; must divide hidden_size
feed_forward_size: 32  # [null | int >= 1] inner width of each feed-forward block
position_kernel: 8  # [null | int >= 1] frames that the positional convolution spans
position_groups: 8  # [null | int >= 1] its groups; must divide hidden_size
codebook_groups: 2  # [int >= 1] a target is one code from each group
codebook_size: 32  # [null | int >= 2] codes per group; small updates need a small codebook
target_size: 16  # [null | int >= 1] width of the targets, and of the space they are compared in
dropout: 0.0  # [float >= 0, < 1] in the Transformer, on attention, and after the convolutions
layer_drop: 0.0  # [float >= 0, < 1] the chance that a micro-batch skips a Transformer layer
mask_prob: 0.65  # [float > 0, <= 1] overlapping spans at this rate cover about 49% of the frames
mask_length: 10  # [int >= 1] frames per span; spans shrink on short clips
num_distractors: 100  # [int >= 1] drawn with replacement from the clip's other masked frames
logit_temperature: 0.1  # [float > 0] divides the cosine similarities
diversity_weight: 0.1  # [float >= 0] rewards using every code
feature_penalty_weight: 0.0  # [float >= 0] stabiliser: on the mean square of the convolutions' output
feature_grad_scale: 1.0  # [float >= 0] stabiliser: scales the gradient into the convolutions
gumbel_start: 2.0  # [float > 0] the quantiser's temperature at the first step
gumbel_end: 0.5  # [float > 0] its floor
gumbel_decay: null  # [null | float > 0, <= 1] its factor per step; null reaches the floor at schedule_steps
probe_folder: null  # [null | text] labelled audio for a small CTC head on frozen features; auto takes the data's own transcripts
probe_every: null  # [int >= 1] updates between probes, from step 0; null means valid_every
probe_layer: null  # [int >= 0] the Transformer layer it reads; null is the output
probe_steps: 400  # [int >= 1] updates of the head
probe_minutes: 20.0  # [float > 0] the most audio it trains on; it is scored on up to a quarter as much
collapse_patience: 50  # [int >= 1] stop after this many steps with about one code per group
stall_patience: 500  # [int >= 1] warn after this many steps with the contrastive loss at chance
model: !apply:wav2vec_model.build_model
  init_from: !ref '<init_from>'
  sizes:
    conv_dim: !ref '<conv_channels>'
    feat_extract_norm: !ref '<conv_norm>'
    conv_bias: !ref '<conv_bias>'
    do_stable_layer_norm: !ref '<pre_norm>'
    hidden_size: !ref '<hidden_size>'
    num_hidden_layers: !ref '<num_layers>'
    num_attention_heads: !ref '<num_heads>'
    intermediate_size: !ref '<feed_forward_size>'
    num_conv_pos_embeddings: !ref '<position_kernel>'
    num_conv_pos_embedding_groups: !ref '<position_groups>'
    num_codevector_groups: !ref '<codebook_groups>'
    num_codevectors_per_group: !ref '<codebook_size>'
    codevector_dim: !ref '<target_size>'
    proj_codevector_dim: !ref '<target_size>'
  training:
    hidden_dropout: !ref '<dropout>'
    attention_dropout: !ref '<dropout>'
    feat_proj_dropout: !ref '<dropout>'
    feat_quantizer_dropout: !ref '<dropout>'
    activation_dropout: 0.0
    layerdrop: !ref '<layer_drop>'
    num_negatives: !ref '<num_distractors>'
    contrastive_logits_temperature: !ref '<logit_temperature>'
    diversity_loss_weight: !ref '<diversity_weight>'
modules:
  model: !ref '<model>'
masking: !new:wav2vec_masking.SpanMasking
  probability: !ref '<mask_prob>'
  span: !ref '<mask_length>'
  distractors: !ref '<num_distractors>'
gumbel_temperature: !new:auricle.training.GumbelTemperature
  start: !ref '<gumbel_start>'
  end: !ref '<gumbel_end>'
  decay: !ref '<gumbel_decay>'
  steps: !ref '<schedule_steps>'
