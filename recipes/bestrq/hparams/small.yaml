# A conformer that is worth fine-tuning after 30 minutes on a laptop, given a few hours of speech.
#   python recipes/bestrq/train.py hparams/small.yaml --data_folder=/my/audio
extends: pretrain.yaml

crop_seconds: 6.0

max_steps: 1500
update_seconds: 48.0
micro_batch_seconds: 48.0
fixed_accumulation: 1
length_buckets: 12
lr: 1e-2
warmup_share: 0.04
hold_share: 0.3
weight_decay: 0.05
max_grad_norm: 1.0
log_every: 100
valid_every: 5000
checkpoint_every: 5000

frame_stack: 2
hidden_size: 128
num_layers: 4
num_heads: 4
feed_forward_size: 384
conv_kernel: 7
position_reach: 16
dropout: 0.0

mask_prob: 0.6
mask_length: 6
target_cepstra: 16
codebooks: 1
codebook_size: 1024
collapse_patience: 50
stall_patience: 500

optimizer: !name:auricle.training.Muon  # at this size it learns more per update than AdamW
  weight_decay: !ref <weight_decay>
  precision: !ref <precision>
