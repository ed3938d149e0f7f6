# Frozen whisper-tiny and a small decoder that spells its answers. It learns sentences in any script from a few
# hours of speech, in about half an hour on one CPU core.
extends: tiny.yaml

max_shift_seconds: 0.0
max_question_tokens: 100  # a token is a character here
max_answer_tokens: 120
train_sample_size: 32
valid_sample_size: 200

encoder_layers: null
whisper_window_seconds: 0.0
frame_stack: 4
audio_dropout: 0.2
cache_variants: 1
num_layers: 4
tokenizer: characters

max_steps: 4000
update_seconds: 64.0
micro_batch_seconds: 64.0
fixed_accumulation: 1
length_buckets: 8
lr: 3e-3
valid_every: 1000
checkpoint_every: 1000
