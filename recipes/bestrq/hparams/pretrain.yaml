# BEST-RQ (Chiu et al., 2022) with a conformer of about 100M parameters. It suits hundreds of hours and GPUs.
#   python recipes/bestrq/train.py hparams/pretrain.yaml --data_folder=/my/audio
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

# Data
data_folder: null  # folder of audio, searched recursively
crop_seconds: 16.0  # [float >= 0.2] longer recordings are cut into pieces of this length
eval_crop_seconds: null  # [float >= 0.2] the same for validation and test; null means crop_seconds
min_duration: 0.1  # seconds; shorter clips are left out
normalise: auto  # [auto | bool] zero mean and unit variance per clip, for models that take waveforms
augment: null  # [object] a speechbrain.augment.augmenter.Augmenter, applied to each training clip and so to its targets

# Updates
max_steps: 200000  # optimizer updates
update_seconds: 1600.0  # audio per update, over all ranks
micro_batch_seconds: auto  # audio per forward pass; auto fits it to the memory and ranks at the first start
lr: 8e-4  # the peak learning rate
warmup_share: 0.08  # then a linear decay
weight_decay: 0.01
max_grad_norm: 10.0
head_only_steps: 0  # [int >= 0] train only the new head at first, which shields the model of init_from
encoder_lr_share: 1.0  # [float > 0, <= 1] the encoder learns at this share of the head's rate
freeze_convolutions: False  # keep the convolutions before the Transformer as they are; a conformer has none
log_every: 100
valid_every: 5000
checkpoint_every: 5000

# Model, when init_from is null
frame_stack: 4  # [2 | 4] spectra of 10 ms per frame; 4 allows CTC 25 characters a second, at half the cost
hidden_size: 576  # [int >= 1] width of the conformer
num_layers: 14  # [int >= 1] its depth
num_heads: 9  # [int >= 1] attention heads; must divide hidden_size
feed_forward_size: 2048  # [int >= 1] inner width of each feed-forward block
conv_kernel: 31  # [int >= 1] frames that each layer's convolution looks back on; odd
position_reach: 32  # [int >= 1] attention tells distances apart up to so many frames

# Any model
encoder_layers: null  # [int >= 1] keep only the first layers
dropout: 0.1  # [float >= 0, < 1] in the layers, on attention, and after the input's projection
layer_drop: 0.0  # [float >= 0, < 1] the chance that a micro-batch skips a layer

# Objective
mask_prob: 0.8  # [float > 0, <= 1] overlapping spans at this rate cover about 57% of the frames
mask_length: 4  # [int >= 1] frames per span; spans shrink on short clips
codebooks: 1  # [int >= 1, <= 64] each has its own projection, codes and softmax
codebook_size: 8192  # [int >= 2, <= 65536] codes in each
code_width: 16  # [int >= 2, <= 1024] what a frame is projected to
target_cepstra: null  # [int >= 1, <= 80] project so many cepstral coefficients of each spectrum; null takes its 80 bands
target_softness: 0.0  # [float >= 0] above 0, codes near a frame's own share in its target; it divides their cosines

# Mixing: the model hears an overlay across half of a clip, and still guesses the clean audio's codes
noise_share: 0.0  # [float >= 0, <= 1] of the clips get white noise
noise_db: [-5.0, 20.0]  # [list of float] the clip is between so much louder than the noise
speaker_share: 0.0  # [float >= 0, <= 1] of the clips get another clip of their micro-batch
speaker_db: [-5.0, 5.0]  # [list of float] the same for that

# Probe: is pre-training helping with your task?
probe_folder: auto  # [null | text] labelled audio for a small CTC head on frozen features; auto takes the data's own transcripts
probe_every: null  # [int >= 1] updates between probes, from step 0; null means valid_every
probe_layer: null  # [int >= 0] the layer it reads; null is the output
probe_steps: 400  # [int >= 1] updates of the head
probe_minutes: 20.0  # [float > 0] the most audio it trains on; it is scored on up to a quarter as much

# Guards
collapse_patience: 200  # [int >= 1] stop after this many steps in which nearly all frames have one code {free}
stall_patience: 10000  # [int >= 1] warn after this many steps with the loss at chance {free}

# The parts
model: !apply:bestrq.model.build_model
  init_from: !ref <init_from>
  layers: !ref <encoder_layers>
  sizes:
    stride: !ref <frame_stack>
    hidden_size: !ref <hidden_size>
    num_hidden_layers: !ref <num_layers>
    num_attention_heads: !ref <num_heads>
    intermediate_size: !ref <feed_forward_size>
    conv_depthwise_kernel_size: !ref <conv_kernel>
    left_max_position_embeddings: !ref <position_reach>
    right_max_position_embeddings: !ref <position_reach>
    conformer_conv_dropout: !ref <dropout>
  training:
    hidden_dropout: !ref <dropout>
    attention_dropout: !ref <dropout>
    feat_proj_dropout: !ref <dropout>
    activation_dropout: 0.0
    layerdrop: !ref <layer_drop>
head: !new:bestrq.model.Head
  model: !ref <model>
  codebooks: !ref <codebooks>
  codebook_size: !ref <codebook_size>
  code_width: !ref <code_width>
  cepstra: !ref <target_cepstra>
modules:
  model: !ref <model>
  head: !ref <head>
masking: !new:auricle.nn.SpanMask
  probability: !ref <mask_prob>
  length: !ref <mask_length>
  fixed_count: True
mixing: !new:bestrq.mixing.Mixing
  noise_share: !ref <noise_share>
  speaker_share: !ref <speaker_share>
  noise_db: !ref <noise_db>
  speaker_db: !ref <speaker_db>
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  length_buckets: !ref <length_buckets>
  sorting: !ref <sorting>
  equalise: crop
optimizer: !name:torch.optim.AdamW
  betas: [0.9, 0.98]
  weight_decay: !ref <weight_decay>
guards:
  - !new:auricle.training.CollapseGuard
    patience: !ref <collapse_patience>
    groups: !ref <codebooks>
    advice: The codes depend on the audio alone. Check that it is not silence or one steady sound.
  - !new:auricle.training.StallGuard
    patience: !ref <stall_patience>
    chance: !apply:math.log [!ref <codebook_size>]
    advice: The usual cures are a lower lr or a larger update_seconds.
