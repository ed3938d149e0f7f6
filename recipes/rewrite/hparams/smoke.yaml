# A run of about a second, which learns nothing and needs no network. `auricle doctor` and the tests share it.
extends: tiny.yaml

max_steps: 10
batch_size: 8
micro_batch_size: 4
latency_runs: 1
min_agreement: 0
