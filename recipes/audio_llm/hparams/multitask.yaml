# One model for several tasks: frozen Whisper, and a Llama decoder from scratch. The other YAMLs extend this one.
#   python recipes/audio_llm/train.py hparams/multitask.yaml --data_folder=/my/corpora
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

# Data
data_folder: null  # a corpus as it is published, audio with a table, or the folder that holds the datasets
datasets:  # [list] sets in data_folder, each {folder, name, table, weight, split, layout, task, questions}; see README.md {data}
  - {folder: LibriSpeech, weight: 4}
  - {folder: clotho, weight: 2}
  - {folder: gtzan, weight: 1}
layout: auto  # [auto | table | librispeech | gtzan | clotho | audiocaps | wavcaps | maestro] how the data is laid out {data}
task: auto  # [auto | recognition | tagging | captioning | piano | answering | text] decides crops, questions and metrics; any other name is like answering {data}
question_column: question  # the tables' column of questions {data}
paraphrase_separator: "|"  # [text | null] in that column, it stands between wordings of one question; null keeps each cell whole {data}
answer_column: null  # [text] their column of answers; null guesses (answer, caption, text, midi, label, ...) {data}
normalise_captions: True  # lower case, and no punctuation {data}
clip_seconds: 30.0  # [float >= 0.1] the most that is heard; longer clips are cropped, and those with a transcript are not trained on, and are scored in windows
piano_seconds: 5.0  # [float >= 0.2, <= 60] the windows that piano music is heard in
max_shift_seconds: 0.5  # [float >= 0] training clips are delayed by up to this much
translate_from: audio  # [audio | transcript] for the task called translation; with transcript, it is learnt from text alone {data}
misheard_share: 0.05  # [float >= 0, < 1] of such a transcript's characters are spoilt in training, as a recogniser's would be
max_question_tokens: 120  # [int >= 3] rows with longer questions are left out
max_answer_tokens: 420  # [int >= 8] training rows with longer answers are left out, and generation stops here

# Scoring
train_sample_size: 200  # [int >= 0] training examples that are scored with each validation, as train_* {free}
valid_sample_size: null  # [int >= 1] validate on so many fixed examples; null is all, and the test always is {free}
validate_at_start: True  # also validate before the first update {free}
shuffled_control: True  # answer each held-out example again with another's audio, as shuffled_*; the verdict needs it {free}
shuffle_audio: False  # let held-out examples hear only another's audio, to read that control's own answers {data}
beam_size: 1  # [int >= 1, <= 64] answers kept side by side in the final scores and by the export; 1 is greedy, as validation in training always is {free}

# Export
export_whole: False  # also hold the frozen parts, with LoRA merged in; else the export names their sources {free}

# Questions. An example gets one of its row's, or else of `questions`, or else of its task's.
questions: []  # [list of text] for all rows that have none {data}
recognition_questions:  # [list of text] paraphrases for transcripts
  - Write down what is said.
  - Which words do you hear?
  - Turn this speech into text.
  - Give me the words of this recording.
  - What does the speaker say?
tagging_questions:  # [list of text] for labels
  - Which class does this belong to?
  - Give this recording its label.
  - What kind of audio is this?
  - Name the category of this clip.
  - How would you tag this?
captioning_questions:  # [list of text] for captions
  - Describe what you hear.
  - What is going on in this recording?
  - Sum up this scene in a sentence.
  - Write a caption for these sounds.
  - Tell me about this clip.
piano_questions:  # [list of text] for MIDI
  - Write down the notes.
  - Which keys are played, and when?
  - Turn this music into MIDI.
  - List the notes of this performance.
  - What does the pianist play?

# Encoder
init_from: null  # an export of this recipe, with its encoder, decoder and tokenizer; or a speech encoder, in place of the next two
encoder: whisper  # [whisper | wav2vec | cnn14 | piano_crnn | mel] wav2vec is any speech encoder; mel is a few small convolutions
encoder_source: null  # [text] a folder or hub name, or a .pth for cnn14 and piano_crnn; null is openai/whisper-base, or from scratch
freeze_encoder: auto  # [auto | bool] auto freezes one that is already trained
encoder_layers: null  # [int >= 1] use only the first layers of whisper or wav2vec, which say more about voices and sounds
encoder_outputs: []  # [list of int >= 1] for wav2vec, the layers that a frame has side by side; [] is its output
whisper_window_seconds: 0.0  # [float >= 0, <= 30] pad clips to this with silence; 30 is Whisper's own way, and far slower
mel_window: 512  # [int >= 256, <= 8192] the mel encoder's samples per spectrum,
mel_bands: 64  # [int >= 1, <= 512] its bands,
mel_channels: 128  # [int >= 1] its width,
mel_layers: 3  # [int >= 1] and its depth
frame_stack: 1  # [int >= 1] neighbouring frames that become one position of the decoder
audio_dropout: 0.0  # [float >= 0, < 1] on the encoder's frames
cache_encoder: False  # keep a frozen encoder's frames on disk: 2 bytes a value, 0.2 GB an hour for whisper-base
cache_variants: 4  # [int >= 1] with the cache, a training clip has this many crops and shifts
cache_folder: null  # [text] runs may share one; null is cache/ in the run folder {free}
frames_precision: auto  # [auto | same | int8] with encoder_outputs, what fills the cache; same is the run's precision; auto is int8 on an x86 CPU

# Listener: trained blocks on the encoder's frames, which also spell transcripts by CTC
listener_blocks: 0  # [int >= 0, <= 64] 0 gives the decoder the encoder's frames
listener_width: 256  # [int >= 1, <= 8192] their channels
listener_components: 512  # [int >= 0, <= 8192] it first reduces the frames to so many principal components; 0 does not
time_mask_prob: 0.3  # [float >= 0, < 1] the share of its frames that are hidden in training,
channel_mask_prob: 0.3  # [float >= 0, < 1] and of its channels
ctc_loss_weight: 1.0  # [float > 0] of its loss on the recognition task, beside the decoder's
ctc_weight: 0.6  # [float >= 0, <= 1] its share of each token's score when that task is decoded {free}

# Decoder
decoder_source: null  # [model] a pre-trained Llama, such as HuggingFaceTB/SmolLM2-135M-Instruct; null is from scratch
train_decoder: whole  # [whole | lora | frozen]
lora_rank: 16  # [int >= 1]
lora_alpha: 32.0  # [float > 0] LoRA's update is scaled by this over the rank
lora_targets: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]  # [list of text] the layers that get it
hidden_size: 768  # [int >= 4] from scratch: the width,
num_layers: 12  # [int >= 1] the depth,
num_heads: 12  # [int >= 1] the attention heads,
context: 2048  # [int >= 16] and the most positions
tokenizer: auto  # [auto | bert | bert_midi | characters | decoder] auto is the decoder's own if it is pre-trained, and else characters; bert has no capitals or accents
subwords: 0  # [int >= 0] with characters, so many common runs of them also get a token; transcripts are still spelt
exact_text: True  # score against the references as they are written; False spells them as the tokenizer does, and makes auto bert
bert_source: google-bert/bert-base-uncased  # a folder or hub name with BERT's tokenizer.json
trim_vocabulary: False  # keep only the word pieces of the training text, and single letters: far faster on small data

# Updates
max_steps: 100000  # optimizer updates
update_seconds: 120.0  # audio per update, over all ranks
micro_batch_seconds: 120.0  # audio per forward pass; lower it if memory runs out
lr: 1e-4
warmup_share: 0.01
lr_decay: constant
max_grad_norm: 1.0
valid_every: 1000
checkpoint_every: 1000
checkpoint: best

# The parts
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  length_buckets: !ref <length_buckets>
  sorting: !ref <sorting>
  longest_seconds: !ref <clip_seconds>
tokens: !apply:audio_llm.network.tokens.choose_tokens
  run: !ref <this_run>
  trim: !ref <trim_vocabulary>
  piano_seconds: !ref <piano_seconds>
  settings:
    tokenizer: !ref <tokenizer>
    exact_text: !ref <exact_text>
    subwords: !ref <subwords>
    init_from: !ref <init_from>
    decoder_source: !ref <decoder_source>
    bert_source: !ref <bert_source>
model: !apply:audio_llm.network.build.build_model
  init_from: !ref <init_from>
  tokens: !ref <tokens>
  encoder: !name:audio_llm.network.build.build_encoder
    kind: !ref <encoder>
    source: !ref <encoder_source>
    layers: !ref <encoder_layers>
    outputs: !ref <encoder_outputs>
    whisper_window_seconds: !ref <whisper_window_seconds>
    mel:
      window: !ref <mel_window>
      bands: !ref <mel_bands>
      channels: !ref <mel_channels>
      layers: !ref <mel_layers>
  decoder: !name:audio_llm.network.build.build_decoder
    source: !ref <decoder_source>
    hidden_size: !ref <hidden_size>
    num_layers: !ref <num_layers>
    num_heads: !ref <num_heads>
    context: !ref <context>
  frame_stack: !ref <frame_stack>
  piano_seconds: !ref <piano_seconds>
  audio_dropout: !ref <audio_dropout>
  freeze_encoder: !ref <freeze_encoder>
  train_decoder: !ref <train_decoder>
  lora:
    r: !ref <lora_rank>
    lora_alpha: !ref <lora_alpha>
    target_modules: !ref <lora_targets>
  listener:
    blocks: !ref <listener_blocks>
    width: !ref <listener_width>
    components: !ref <listener_components>
  mask_shares: [!ref <time_mask_prob>, !ref <channel_mask_prob>]
  sources:
    encoder: !ref <encoder_source>
    decoder: !ref <decoder_source>
cache: !apply:audio_llm.cache.make_cache  # [null | object]
  wanted: !ref <cache_encoder>
  folder: !ref <cache_folder>
  run: !ref <this_run>
  model: !ref <model>
  ranks: !ref <ranks>
  precision: !ref <precision>
  frames_precision: !ref <frames_precision>
modules:
  model: !ref <model>
