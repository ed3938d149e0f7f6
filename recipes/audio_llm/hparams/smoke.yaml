# A run of about a second, which learns nothing and needs no network. `auricle doctor` and the tests share it.
extends: tiny.yaml

max_steps: 10
encoder: mel
encoder_source: null
mel_channels: 16
cache_encoder: False
hidden_size: 32
update_seconds: 5.0
micro_batch_seconds: 3.0
max_answer_tokens: 32
train_sample_size: 1
max_eval_batches: 2
