# A run of about a second, which learns nothing and needs no network. `auricle doctor` and the tests share it.
extends: tiny.yaml

max_steps: 10
update_seconds: 5.0
micro_batch_seconds: 2.5
conv_channels: 16
probe_folder: null
max_eval_batches: 2
