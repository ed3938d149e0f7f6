# The best recogniser from minutes or hours of transcribed speech: a small head on a large, frozen encoder.
#   python recipes/ctc/train.py hparams/best.yaml --data_folder=/my/labelled
# The encoder is a download of 2.3 GB. Its frames are stored once, at 0.75 GB for each hour of audio.
extends: finetune.yaml

init_from: facebook/w2v-bert-2.0
encoder_layers: 15  # of 24
head_blocks: 4
head_layers: [9, 15]
head_components: 512
head_blank_bias: 3.0
lm: auto

max_steps: auto
steps_for_an_hour: 4000
update_seconds: 12.0
micro_batch_seconds: 12.0
fixed_accumulation: 1
length_buckets: 8
lr: 2e-3
encoder_lr_share: 0.04  # for the top layers
encoder_warmup_steps: 100
warmup_steps: 50
hold_share: 0.28
lr_decay: linear
final_lr_share: 0.0
weight_decay: 0.05
max_grad_norm: 1.0
log_every: 100
valid_every: 500
checkpoint_every: 500
audio_cache_gb: 0.0  # training reads no audio

consistency_weight: 0.3
speeds: [0.85, 1.0, 1.15]  # by leaving out or repeating stored frames
join_share: 0.5
time_mask_prob: 0.4
time_mask_length: 4
channel_mask_prob: 0.3
channel_mask_length: 4
layer_drop: 0.0
activation_dropout: 0.0
head_dropout: 0.1

optimizer: !name:torch.optim.AdamW
  betas: [0.9, 0.98]
  weight_decay: !ref <weight_decay>
  fused: True
