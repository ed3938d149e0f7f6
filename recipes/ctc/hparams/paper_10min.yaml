# wav2vec 2.0 Base on 10 minutes of labels, with the settings published in fairseq for Baevski et al. (2020).
extends: finetune.yaml

max_steps: 13000
update_seconds: 1600.0  # more than 10 minutes, so an update hears each clip two or three times
lr: 5e-5
head_blank_bias: 0.0
head_only_steps: 10000

time_mask_prob: 0.65
channel_mask_prob: 0.25
layer_drop: 0.1
