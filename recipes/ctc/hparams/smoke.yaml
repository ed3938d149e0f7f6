# A run of about a second, which learns nothing and needs no network. `auricle doctor` and the tests share it.
extends: tiny.yaml

max_steps: 10
fixed_accumulation: 2
micro_batch_seconds: 3.0
conv_channels: 16
max_eval_batches: 2
