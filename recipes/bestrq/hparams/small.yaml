# A larger model than tiny.yaml's, for longer: meant for 30 minutes on a laptop with bf16, given a few hours of speech.
#   python recipes/bestrq/train.py hparams/small.yaml --data_folder=/my/audio
extends: tiny.yaml

max_steps: 12000
lr: 4e-3
valid_every: 4000
checkpoint_every: 1000

hidden_size: 128
num_layers: 4
num_heads: 4
feed_forward_size: 384
