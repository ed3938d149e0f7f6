# A small, fast recogniser from minutes or hours of transcribed speech, on a CPU: Whisper's smallest encoder, tuned.
#   python recipes/ctc/train.py hparams/laptop.yaml --data_folder=/my/labelled
# It takes under 15 minutes on one core with bf16. With more labels or more time, raise max_steps.
extends: finetune.yaml

init_from: openai/whisper-tiny
encoder_layers: 3  # of four; the last says less about sounds
speeds: [0.9, 1.0, 1.1]
join_share: 0.5

max_steps: 3000
update_seconds: 12.0
micro_batch_seconds: 12.0
fixed_accumulation: 1
length_buckets: 16
lr: 1.5e-3
encoder_lr_share: 0.06  # updates this small are noisy: at three times the rate, the encoder learns less
encoder_warmup_steps: 200
warmup_share: 0.01
hold_share: 0.3
lr_decay: linear
final_lr_share: 0.0
weight_decay: 0.01
max_grad_norm: 1.0
head_blank_bias: 0.0  # its convolutions learn that quickly
head_only_steps: 120
log_every: 100
valid_every: 500
checkpoint_every: 500

time_mask_prob: 0.15
time_mask_length: 5
channel_mask_prob: 0.05
channel_mask_length: 16
layer_drop: 0.0
activation_dropout: 0.0
head_dropout: 0.1
