# Heads on a frozen model. Its embeddings are computed once and stored, and after that training takes seconds.
#   python recipes/classifier/train.py hparams/embedder.yaml --embedder=birdnet.tflite --train_csv=answers.csv
extends: classifier.yaml

backbone: frozen  # the front end and augmentation do not apply

valid_share: 0.2  # it also chooses the thresholds
test_share: 0.0  # labels are few

max_steps: 100
batch_size: 64
micro_batch_size: 64
lr: 0.1
warmup_share: 0.05
lr_decay: linear
weight_decay: 0.01
log_every: 10
valid_every: 50
checkpoint_every: 0
checkpoint: last  # a few validation clips would choose by luck
num_workers: 0
