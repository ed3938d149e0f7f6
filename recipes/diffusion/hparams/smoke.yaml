# A run of about a second, which learns nothing and needs no network. `auricle doctor` and the tests share it.
extends: tiny.yaml

max_steps: 10
channels: 8
depth: 0
mel_bands: 8
patch_frames: 8
hop_samples: 128
patch_overlap: 0.0
batch_size: 32
micro_batch_size: 16
warmup_steps: 4
dropout: 0.1
bound_draws: 1
logged_samples: 1
logged_samples_tolerance: 0.1
test_ode_examples: 1
ode_tolerance: 0.1
max_eval_batches: 2
