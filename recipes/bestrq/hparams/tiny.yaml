# The smallest conformer that is worth pre-training: a few minutes on two CPU cores.
#   python recipes/bestrq/train.py hparams/tiny.yaml --data_folder=/my/audio
extends: small.yaml

max_steps: 2000
update_seconds: 24.0
micro_batch_seconds: 24.0

hidden_size: 96
num_layers: 3
num_heads: 3
feed_forward_size: 192
codebook_size: 512
