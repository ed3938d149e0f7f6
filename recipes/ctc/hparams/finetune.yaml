# Fine-tune a pre-trained speech encoder with CTC. The schedule suits about ten hours of transcribed speech.
#   python recipes/ctc/train.py hparams/finetune.yaml --data_folder=/my/labelled --init_from=NAME_OR_FOLDER
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

init_from: facebook/wav2vec2-base  # a pre-training run's export, or a hub name; null is random weights
keep_head: auto  # [auto | bool] keep the source's CTC head; auto does if it can write 99.9% of the text
head_convolutions: auto  # [auto | int >= 0, <= 64] convolutions in a new head; only Whisper can have any, and auto gives it some
head_blocks: 0  # [int >= 0, <= 64] a head of so many convolutional blocks, which learns from stored frames; only for Wav2Vec2-BERT
head_layers: []  # [list of int >= 1] the encoder's layers that such a head reads; they end with the last that is kept
head_components: 0  # [int >= 0, <= 8192] it first reduces them to so many principal components; 0 does not
head_width: 256  # [int >= 1, <= 8192] the channels of those convolutions or blocks
head_blank_bias: auto  # [auto | float >= 0, <= 20] a new head's first leaning to the blank; auto is 5 on a trained model, else 0
encoder_layers: null  # [int >= 1] keep only the first layers: faster, and the last may serve the source's own task
target_lang: null  # [text] a code such as mdw, for the model card and Turkish's letter case; it also names MMS's adapter, to start from and to save

# What is trained
train_only: all  # [all | head | adapters | lora] adapters are MMS's; they and lora want a higher lr, about 1e-3
top_share: auto  # [auto | float >= 0, < 1] with head_blocks, this last share of the updates also tunes the layers above the first of head_layers; auto is 0.4 on a GPU, else 0
frames_folder: null  # [text] with head_blocks, where the encoder's frames are stored; runs may share it; null is in the run folder {free}
frames_precision: auto  # [auto | same | int8] what computes those frames; same is the run's precision; auto is int8 on an x86 CPU, which is faster
lora_rank: 16  # [int >= 1, <= 1024] the rank of LoRA's adapters, on attention and feed-forward layers
lora_alpha: 32.0  # [float > 0] their output is scaled by this over the rank
lora_dropout: 0.0  # [float >= 0, < 1] dropout on their input

# Language model; these can be given to a finished run
lm: null  # [auto | off | text] auto builds one; or an ARPA or KenLM file; evaluation uses the export's unless off {free}
lm_text: null  # [text] more text for lm=auto, a sentence on each line {free}
lm_word_order: 4  # [int >= 2, <= 6] the longest run of words that it counts {free}
lm_character_order: 6  # [int >= 2, <= 6] the same for the model of characters {free}
lm_prune: auto  # [auto | bool] leave out runs of 3 or more that occur once; auto does above a million words {free}
lm_tuning_minutes: 15.0  # [float > 0] how much of the validation audio the weights are tuned on {free}
lm_weight: auto  # [auto | float >= 0, <= 100] the weight of the model's log probabilities; auto is tuned {free}
word_bonus: auto  # [auto | float >= -100, <= 100] added for each word; auto is tuned {free}
beam_size: auto  # [auto | int >= 1, <= 10000] paths that the search keeps; auto is the export's, or 50 {free}

# Self-training
unlabelled_folder: null  # [text] also learn from this folder of untranscribed audio
unlabelled_seconds: 15.0  # [float >= 1] longer recordings there are cut into pieces
self_training_from: 0.25  # [float >= 0, < 1] the share of the schedule that has only true labels
labelled_share: 0.5  # [float >= 0.01, < 1] of each update's audio after that; unlabelled audio comes on top of update_seconds
teacher_decay: 0.99  # [float >= 0, <= 1] per update, of the average that transcribes; 0 is the model itself, 1 never changes
min_confidence: 0.6  # [float >= 0, <= 1] less confident transcripts are not learnt from
student_time_mask_prob: 0.65  # [float >= 0, <= 1] time_mask_prob for unlabelled audio; the teacher hears it unmasked
student_channel_mask_prob: 0.25  # [float >= 0, <= 1] the same for channel_mask_prob
machine_transcripts: True  # at the end, transcribe all the unlabelled audio into machine_transcripts.csv {free}

# Export
merge_lora: False  # export the whole model with the adapter merged in, as transformers' pipeline needs {free}
export_onnx: False  # also write model.onnx, from waveform to logits {free}

# Data
data_folder: null  # folder of audio with transcripts
max_duration: 40.0  # seconds; longer clips are not trained on, as they cannot be cut without their transcripts; held-out ones are scored in windows
score_speakers: True  # score each speaker apart too, where the data names them
whole_minutes: 60.0  # [float >= 0] so much of the test audio is also scored as whole recordings, the way transcribe hears them {free}
check_minutes: 60.0  # [float >= 0] so much of the training audio is checked for transcripts that disagree with it {free}
report_clips: 4  # [int >= 0, <= 50] how many of the worst clips can be heard in the report; with 0 it holds no voice {free}
normalise: auto  # [auto | bool] zero mean and unit variance per clip; auto follows init_from, and else is True
speeds: [1.0]  # speed perturbation: each training clip gets one of these, such as [0.9, 1.0, 1.1]
join_share: 0.0  # [float >= 0, <= 1] the share of micro-batches whose clips are joined, as in a recording
join_seconds: 15.0  # [float > 0] the most that they are joined to
augment: null  # [object] a speechbrain.augment.augmenter.Augmenter, applied to each training clip

# Several languages in one model
language_column: null  # [text] the tables' column that names each clip's language; each is then scored apart too {data}
sampling_temperature: 1.0  # [float >= 1, <= 100] a language is heard in proportion to its hours to the power of 1 over this; more evens them out

# Text
tokens: characters  # [characters | bpe] what a new head writes; bpe adds subwords, which it finds in the training text
subwords: 64  # [int >= 1, <= 30000] with tokens=bpe, the most that are added to the characters
unicode_form: NFC  # [NFC | NFKC | NFD | NFKD] the D forms make each accent a character of its own
case: auto  # [auto | lower | upper | keep] auto follows a head that is kept, and else is lower
keep_punctuation: False  # False keeps only apostrophes inside words
letters: auto  # [null | auto | text] marks and capitals that spell words, such as "':!Q"; they are kept wherever they stand. auto finds them in the text
tag_brackets: "[]<>()"  # [null | text] pairs that enclose remarks such as [noise], which are not spelt or scored
brackets_in_words: True  # ka(n)da is the word kanda; with False, (n) is a tag
word_spaces: True  # False for languages without spaces; each character then counts as a word

# Updates
max_steps: 20000  # optimizer updates
steps_for_an_hour: 3000  # [int >= 1] with max_steps=auto, the updates for an hour of labels; they grow with the root of the hours
update_seconds: 200.0  # audio per update, over all ranks
micro_batch_seconds: 64.0  # audio per forward pass; lower it if memory runs out
lr: 5e-5  # the peak learning rate
warmup_share: 0.1
hold_share: 0.4
lr_decay: exponential
final_lr_share: 0.05
encoder_lr_share: 1.0  # [auto | float > 0, <= 1] the encoder learns at this share of the head's rate; auto is 0.25 for one from init_from, else 1
encoder_warmup_steps: 0  # [int >= 0] updates over which the encoder's rate rises, after head_only_steps
weight_decay: 0.0
max_grad_norm: 10.0
head_only_steps: auto  # [auto | int >= 0] train only the head at first; auto is a tenth, for a new head on a trained model
freeze_convolutions: auto  # [auto | bool] auto freezes them when they come from init_from
log_every: 50
valid_every: 500
checkpoint_every: 500
checkpoint: best
best_metric: cer  # the validation metric that picks the best checkpoint; with few labels, wer is mostly noise

# Regularisation
consistency_weight: 0.0  # [float >= 0] each clip comes twice, with other masks, and this weighs how far the two differ (CR-CTC)
time_mask_prob: 0.5  # [float >= 0, <= 1] the share of frames that the spans would cover without overlap
time_mask_length: 10  # [int >= 1] frames per span; spans shrink on short clips
channel_mask_prob: 0.25  # [float >= 0, <= 1] the same for channels
channel_mask_length: 64  # [int >= 1] channels per span
layer_drop: 0.05  # [float >= 0, < 1] the chance that a micro-batch skips a Transformer layer
dropout: 0.0  # [float >= 0, < 1] in the Transformer, on attention, and after the convolutions
activation_dropout: 0.1  # [float >= 0, < 1] inside the feed-forward blocks
head_dropout: 0.0  # [float >= 0, < 1] before the head, and after each convolution in it

# A new model, when init_from is null
architecture: wav2vec2  # [wav2vec2 | conformer | convnet] the last two take mel spectra, and learn far faster from few labels
hidden_size: 768  # [int >= 1] width of the Transformer
num_layers: 12  # [int >= 1] its depth
num_heads: 12  # [int >= 1] attention heads; must divide hidden_size
feed_forward_size: 3072  # [int >= 1] inner width of each feed-forward block
conv_channels: 512  # [int >= 1] wav2vec2: width of the seven convolutions
conv_norm: group  # [group | layer] wav2vec2: group is the Base style; layer is that of Large and XLS-R
pre_norm: False  # wav2vec2: layer norm before each Transformer block, not after it
position_kernel: 128  # [int >= 1] wav2vec2: frames that the positional convolution spans
position_groups: 16  # [int >= 1] wav2vec2: its groups; must divide hidden_size
frame_stack: 2  # [2 | 4] conformer: spectra of 10 ms per frame; 4 is faster, and allows only 25 characters a second
conv_kernel: 31  # [int >= 1] conformer: frames that each layer's convolution looks back on; odd
position_reach: 32  # [int >= 1] conformer: attention tells distances apart up to so many frames

# The parts
alphabet: !apply:ctc.vocabulary.choose_alphabet
  run: !ref <this_run>
  init_from: !ref <init_from>
  keep_head: !ref <keep_head>
  target_lang: !ref <target_lang>
  tokens: !ref <tokens>
  subwords: !ref <subwords>
  rules: !new:auricle.text.TextRules
    unicode_form: !ref <unicode_form>
    case: !ref <case>
    keep_punctuation: !ref <keep_punctuation>
    word_spaces: !ref <word_spaces>
    letters: !ref <letters>
    tag_brackets: !ref <tag_brackets>
    brackets_in_words: !ref <brackets_in_words>
    language: !ref <target_lang>
model: !apply:ctc.model.build_model
  init_from: !ref <init_from>
  alphabet: !ref <alphabet>
  head_convolutions: !ref <head_convolutions>
  head_width: !ref <head_width>
  head_blocks: !ref <head_blocks>
  head_layers: !ref <head_layers>
  head_components: !ref <head_components>
  head_blank_bias: !ref <head_blank_bias>
  layers: !ref <encoder_layers>
  target_lang: !ref <target_lang>
  architecture: !ref <architecture>
  conformer_sizes:
    stride: !ref <frame_stack>
    hidden_size: !ref <hidden_size>
    num_hidden_layers: !ref <num_layers>
    num_attention_heads: !ref <num_heads>
    intermediate_size: !ref <feed_forward_size>
    conv_depthwise_kernel_size: !ref <conv_kernel>
    left_max_position_embeddings: !ref <position_reach>
    right_max_position_embeddings: !ref <position_reach>
    conformer_conv_dropout: !ref <dropout>
  sizes:
    conv_dim: !ref <conv_channels>
    feat_extract_norm: !ref <conv_norm>
    do_stable_layer_norm: !ref <pre_norm>
    hidden_size: !ref <hidden_size>
    num_hidden_layers: !ref <num_layers>
    num_attention_heads: !ref <num_heads>
    intermediate_size: !ref <feed_forward_size>
    num_conv_pos_embeddings: !ref <position_kernel>
    num_conv_pos_embedding_groups: !ref <position_groups>
  training:
    hidden_dropout: !ref <dropout>
    attention_dropout: !ref <dropout>
    feat_proj_dropout: !ref <dropout>
    activation_dropout: !ref <activation_dropout>
    final_dropout: !ref <head_dropout>
    layerdrop: !ref <layer_drop>
modules:
  model: !ref <model>
time_masking: !new:auricle.nn.SpanMask
  probability: !ref <time_mask_prob>
  length: !ref <time_mask_length>
channel_masking: !new:auricle.nn.SpanMask
  probability: !ref <channel_mask_prob>
  length: !ref <channel_mask_length>
guards:
  - !new:ctc.teacher.SilentTeacherGuard
    patience: 300
optimizer: !name:torch.optim.AdamW
  betas: [0.9, 0.98]
  weight_decay: !ref <weight_decay>
