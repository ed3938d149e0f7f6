# A run of about a second, which learns nothing and needs no network. `auricle doctor` and the tests share it.
extends: tiny.yaml

max_steps: 10
fixed_accumulation: 2
micro_batch_seconds: 2.5
hidden_size: 48
num_layers: 2
clusters: 16
fit_minutes: 0.2
probe_folder: null
max_eval_batches: 2
