# A run of about a second, which learns nothing and needs no network. `auricle doctor` and the tests share it.
extends: tiny.yaml

max_steps: 10
window_seconds: 1.0
batch_size: 8
micro_batch_size: 4
cnn_channels: [8, 16]
max_eval_batches: 2
