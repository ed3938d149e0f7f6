# Adapt a published encoder of any family to your own audio, on one GPU: HuBERT, WavLM, w2v-BERT, Whisper and the rest.
#   python recipes/bestrq/train.py hparams/continue.yaml --data_folder=/my/audio --init_from=NAME_OR_FOLDER
extends: pretrain.yaml

init_from: facebook/w2v-bert-2.0  # its sizes replace those of pretrain.yaml

max_steps: 20000
update_seconds: 320.0
lr: 1e-3  # of the head, which is new
encoder_lr_share: 0.05
head_only_steps: 500
freeze_convolutions: True
log_every: 50
valid_every: 1000
checkpoint_every: 1000
stall_patience: 2000

mask_length: 8  # published encoders give 50 frames a second
