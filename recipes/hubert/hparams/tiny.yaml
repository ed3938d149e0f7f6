# HuBERT's first round on a tiny model: a minute or two on a CPU, with no download. It shows the steps; small.yaml pays.
#   python recipes/hubert/train.py hparams/tiny.yaml --data_folder=/my/audio
extends: pretrain.yaml

crop_seconds: 8.0
min_duration: 0.1

clusters: 50
target_width: 64
fit_minutes: 10.0
mask_prob: 0.5
mask_length: 5

max_steps: 1000
update_seconds: 24.0
micro_batch_seconds: 24.0
fixed_accumulation: 1
length_buckets: 12
lr: 1e-2
warmup_share: 0.04
hold_share: 0.3
weight_decay: 0.05
max_grad_norm: 1.0
log_every: 100
valid_every: 1000
checkpoint_every: 500

architecture: convnet
hidden_size: 96
num_layers: 4
num_heads: 4
feed_forward_size: 192
dropout: 0.0
layer_drop: 0.0

optimizer: !name:auricle.training.Muon  # at this size it learns more per update than AdamW
  weight_decay: !ref <weight_decay>
  precision: !ref <precision>
