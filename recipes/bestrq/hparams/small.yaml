# A larger model than tiny.yaml's, for longer: meant for 30 minutes on a laptop with bf16, given a few hours of speech.
#   python recipes/bestrq/train.py hparams/small.yaml --data_folder=/my/audio
extends: tiny.yaml

max_steps: 9000
update_seconds: 48.0
micro_batch_seconds: 48.0
lr: 5e-3
valid_every: 3000
checkpoint_every: 1000

hidden_size: 128
num_layers: 4
num_heads: 4
feed_forward_size: 384
