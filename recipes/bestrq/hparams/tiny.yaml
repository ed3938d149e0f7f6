# The smallest conformer that is worth pre-training: a few minutes on two CPU cores.
#   python recipes/bestrq/train.py hparams/tiny.yaml --data_folder=/my/audio
extends: pretrain.yaml

crop_seconds: 6.0

max_steps: 2800
update_seconds: 24.0
micro_batch_seconds: 24.0
fixed_accumulation: 1
length_buckets: 12
lr: 6e-3
warmup_share: 0.04
hold_share: 0.3
weight_decay: 0.1
max_grad_norm: 1.0
valid_every: 1400
checkpoint_every: 700

frame_stack: 2  # fast speech crowds CTC at 25 frames a second
hidden_size: 96
num_layers: 3
num_heads: 3
feed_forward_size: 192
conv_kernel: 7
position_reach: 16
dropout: 0.0

mask_prob: 0.6
mask_length: 5
codebooks: 2
codebook_size: 256
target_cepstra: 16
target_softness: 0.1
collapse_patience: 50
stall_patience: 500

optimizer: !name:auricle.training.Muon  # at this size it learns more per update than AdamW
  weight_decay: !ref <weight_decay>
  precision: !ref <precision>
