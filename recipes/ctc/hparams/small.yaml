# A small model that learns real sentences on a CPU in minutes: an encoder from the hubert or bestrq recipe, or a new conformer.
#   python recipes/ctc/train.py hparams/small.yaml --data_folder=/my/labelled --init_from=results/hubert/small
extends: finetune.yaml

init_from: null
speeds: [0.9, 0.95, 1.0, 1.05, 1.1]

max_steps: 1500
update_seconds: 16.0
micro_batch_seconds: 16.0
fixed_accumulation: 1
length_buckets: 16
lr: 7e-3
encoder_lr_share: auto
warmup_share: 0.05
hold_share: 0.25
lr_decay: linear
final_lr_share: 0.0
weight_decay: 0.05
max_grad_norm: 1.0
head_blank_bias: 5.0
head_only_steps: 0
freeze_convolutions: False  # minutes of wav2vec's pre-training do not make them good enough to keep
log_every: 100
valid_every: 250
checkpoint_every: 250

time_mask_prob: 0.3
time_mask_length: 4
channel_mask_prob: 0.0
layer_drop: 0.0
dropout: 0.0
activation_dropout: 0.0

architecture: conformer
frame_stack: 2
hidden_size: 96
num_layers: 3
num_heads: 3
feed_forward_size: 192
conv_kernel: 7
position_reach: 16

optimizer: !name:auricle.training.Muon  # at this size it learns more per update than AdamW
  weight_decay: !ref <weight_decay>
  precision: !ref <precision>
