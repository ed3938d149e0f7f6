# Frozen whisper-tiny and a small decoder. It learns short answers about a few thousand clips on two CPU cores.
extends: multitask.yaml

datasets: []
clip_seconds: 10.0
max_shift_seconds: 0.1
max_answer_tokens: 160
train_sample_size: 64

encoder_source: openai/whisper-tiny
encoder_layers: 2
whisper_window_seconds: 1.5  # a clip of one word is heard better with some silence after it
frame_stack: 2
audio_dropout: 0.3
cache_encoder: True
cache_variants: 2
hidden_size: 128
num_layers: 2
num_heads: 4
trim_vocabulary: True

max_steps: 1500
update_seconds: 30.0
micro_batch_seconds: 10.0
length_buckets: 4
lr: 2e-3
warmup_share: 0.05
lr_decay: linear
weight_decay: 0.1
valid_every: 500
checkpoint_every: 500
checkpoint: last

optimizer: !name:auricle.training.Muon
  weight_decay: !ref <weight_decay>
