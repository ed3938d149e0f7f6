# A small encoder that learns a large one's frames on your audio: half an hour of a laptop, for a few hours of speech.
#   python recipes/hubert/train.py hparams/small.yaml --data_folder=/my/audio
# The teacher is a download of 2.3 GB. Its frames are stored once, at 0.75 GB for each hour of speech.
extends: tiny.yaml

speech_only: True
speed_change: 0.1

teacher: facebook/w2v-bert-2.0
teacher_int8: True
targets: frames
target_width: 256
mask_prob: 0.15
unmasked_weight: 1.0

max_steps: 6000
update_seconds: 48.0
micro_batch_seconds: 48.0
valid_every: 3000
checkpoint_every: 1000

hidden_size: 160
num_layers: 8
