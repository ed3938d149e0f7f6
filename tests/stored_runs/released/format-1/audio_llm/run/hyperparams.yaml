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
update_seconds: 5.0  # [float > 0] audio per optimizer update, over all ranks
micro_batch_seconds: 3.0  # [float > 0] audio per forward pass; lower it if memory runs out
min_accumulation: 1  # [int >= 1] the fewest micro-batches in an update, over all ranks
fixed_accumulation: null  # [int >= 1] exactly this many micro-batches, whatever update_seconds says
update_ramp_steps: 0  # [int >= 0] steps over which the update grows to update_seconds
update_ramp_from: 0.25  # [float > 0, <= 1] the share of update_seconds that the ramp starts at
length_buckets: 4  # [int >= 1, <= 512] the most groups of like length; each gives two batch shapes at most
sorting: "random"  # [random | ascending | descending] the order of clip lengths within an epoch
max_steps: 6  # [int >= 0] stop after this many updates
max_epochs: null  # [int >= 1] or after this many passes over the data
max_minutes: null  # [float > 0] save and stop before this job has run so long; the same command carries on
schedule_steps: 6  # [int >= 0] the length of the schedules; null means max_steps at the first start
lr: 0.002  # [float >= 0] the peak learning rate
warmup_share: 0.05  # [float >= 0, <= 1] the part of the schedule in which the rate rises
warmup_steps: null  # [int >= 0] or so many steps, whatever the length of the schedule
hold_share: 0.0  # [float >= 0, <= 1] the part in which it then stays at its peak
lr_decay: "linear"  # [linear | cosine | exponential | late | constant] how it then falls; late is over the last fifth
final_lr_share: 0.0  # [float >= 0, <= 1] where it ends, as a share of the peak
weight_decay: 0.1  # [float >= 0] never applied to biases and norms
max_grad_norm: 1.0  # [float] clip the gradient of all parameters to this norm; null, 0 or less turns it off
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
  length_buckets: !ref '<length_buckets>'
  sorting: !ref '<sorting>'
  longest_seconds: !ref '<clip_seconds>'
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
datasets: []  # [list] sets in data_folder, each {folder, name, table, weight, split, layout, task, questions}; see README.md
layout: "auto"  # [auto | table | librispeech | gtzan | clotho | audiocaps | wavcaps | maestro] how the data is laid out
task: "auto"  # [auto | recognition | tagging | captioning | piano | answering] decides crops, questions and metrics
question_column: "question"  # the tables' column of questions; | separates paraphrases
answer_column: null  # [text] their column of answers; null guesses (answer, caption, text, midi, label, ...)
normalise_captions: true  # lower case, and no punctuation
clip_seconds: 10.0  # [float >= 0.1] the most that is heard; longer clips are cropped, or left out if they have a transcript
piano_seconds: 5.0  # [float >= 0.2, <= 60] the windows that piano music is heard in
max_shift_seconds: 0.1  # [float >= 0] training clips are delayed by up to this much
max_question_tokens: 50  # [int >= 3] rows with longer questions are left out
max_answer_tokens: 10  # [int >= 8] training rows with longer answers are left out, and generation stops here
train_sample_size: 1  # [int >= 0] training examples that are scored with each validation, as train_*
valid_sample_size: null  # [int >= 1] validate on so many fixed examples; null is all, and the test always is
shuffle_audio: false  # a control: each held-out example hears the audio of another
questions: []  # for all rows that have none
recognition_questions:
- Write down what is said.
- Which words do you hear?
- Turn this speech into text.
- Give me the words of this recording.
- What does the speaker say?
tagging_questions:
- Which class does this belong to?
- Give this recording its label.
- What kind of audio is this?
- Name the category of this clip.
- How would you tag this?
captioning_questions:
- Describe what you hear.
- What is going on in this recording?
- Sum up this scene in a sentence.
- Write a caption for these sounds.
- Tell me about this clip.
piano_questions:
- Write down the notes.
- Which keys are played, and when?
- Turn this music into MIDI.
- List the notes of this performance.
- What does the pianist play?
encoder: "mel"  # [whisper | wav2vec | cnn14 | piano_crnn | mel] mel is a few small convolutions
encoder_source: null  # [text] a folder or hub name, or a .pth for cnn14 and piano_crnn; null is openai/whisper-base, or from scratch
freeze_encoder: "auto"  # [auto | bool] auto freezes one that is already trained
encoder_layers: 2  # [int >= 1] use only the first layers of whisper or wav2vec, which say more about voices and sounds
whisper_window_seconds: 1.5  # [float >= 0, <= 30] pad clips to this with silence; 30 is Whisper's own way, and far slower
mel_window: 512  # [int >= 256, <= 8192] the mel encoder's samples per spectrum,
mel_bands: 16  # [int >= 1, <= 512] its bands,
mel_channels: 16  # [int >= 1] its width,
mel_layers: 3  # [int >= 1] and its depth
frame_stack: 2  # [int >= 1] neighbouring frames that become one position of the decoder
audio_dropout: 0.3  # [float >= 0, < 1] on the encoder's frames
cache_encoder: false  # keep a frozen encoder's frames on disk: 2 bytes a value, 0.2 GB an hour for whisper-base
cache_variants: 2  # [int >= 1] with the cache, a training clip has this many crops and shifts
cache_folder: null  # [text] runs may share one; null is cache/ in the run folder
decoder_source: null  # [model] a pre-trained Llama, such as HuggingFaceTB/SmolLM2-135M-Instruct; null is from scratch
train_decoder: "whole"  # [whole | lora | frozen]
lora_rank: 16  # [int >= 1]
lora_alpha: 32.0  # [float > 0] LoRA's update is scaled by this over the rank
lora_targets:
- q_proj
- k_proj
- v_proj
- o_proj
- gate_proj
- up_proj
- down_proj
hidden_size: 32  # [int >= 4] from scratch: the width,
num_layers: 1  # [int >= 1] the depth,
num_heads: 4  # [int >= 1] the attention heads,
context: 2048  # [int >= 16] and the most positions
tokenizer: "auto"  # [auto | bert | bert_midi | decoder] auto is the decoder's own if it is pre-trained, and else bert
bert_source: "google-bert/bert-base-uncased"  # a folder or hub name with BERT's tokenizer.json
trim_vocabulary: true  # keep only the word pieces of the training text, and single letters: far faster on small data
tokens: !apply:audio_llm_tokens.choose_tokens
  run_folder: !ref '<output_folder>'
  trim: !ref '<trim_vocabulary>'
  piano_seconds: !ref '<piano_seconds>'
  settings:
    tokenizer: !ref '<tokenizer>'
    init_from: !ref '<init_from>'
    decoder_source: !ref '<decoder_source>'
    bert_source: !ref '<bert_source>'
model: !apply:audio_llm_build.build_model
  init_from: !ref '<init_from>'
  tokens: !ref '<tokens>'
  encoder: !name:audio_llm_build.build_encoder
    kind: !ref '<encoder>'
    source: !ref '<encoder_source>'
    layers: !ref '<encoder_layers>'
    whisper_window_seconds: !ref '<whisper_window_seconds>'
    mel:
      window: !ref '<mel_window>'
      bands: !ref '<mel_bands>'
      channels: !ref '<mel_channels>'
      layers: !ref '<mel_layers>'
  decoder: !name:audio_llm_build.build_decoder
    source: !ref '<decoder_source>'
    hidden_size: !ref '<hidden_size>'
    num_layers: !ref '<num_layers>'
    num_heads: !ref '<num_heads>'
    context: !ref '<context>'
  frame_stack: !ref '<frame_stack>'
  piano_seconds: !ref '<piano_seconds>'
  audio_dropout: !ref '<audio_dropout>'
  freeze_encoder: !ref '<freeze_encoder>'
  train_decoder: !ref '<train_decoder>'
  lora:
    r: !ref '<lora_rank>'
    lora_alpha: !ref '<lora_alpha>'
    target_modules: !ref '<lora_targets>'
  sources:
    encoder: !ref '<encoder_source>'
    decoder: !ref '<decoder_source>'
cache: !apply:audio_llm_cache.make_cache
  wanted: !ref '<cache_encoder>'
  folder: !ref '<cache_folder>'
  run_folder: !ref '<output_folder>'
  model: !ref '<model>'
modules:
  model: !ref '<model>'
