# wav2vec 2.0 Base on 10 hours of labels, with the settings published in fairseq for Baevski et al. (2020).
extends: finetune.yaml

max_steps: 20000
update_seconds: 1600.0
lr: 5e-5
head_blank_bias: 0.0
head_only_steps: 10000

time_mask_prob: 0.65
channel_mask_prob: 0.5
layer_drop: 0.05
