# wav2vec 2.0 Base, with the settings of Baevski et al. (2020). They suit hundreds of hours and many GPUs.
#   python recipes/wav2vec/train.py hparams/pretrain.yaml --data_folder=/my/audio
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

# Data
data_folder: null  # folder of audio, searched recursively
crop_seconds: 15.6  # [float >= 0.2] longer recordings are cut into pieces of this length
eval_crop_seconds: null  # [float >= 0.2] the same for validation and test; null means crop_seconds
min_duration: 0.1  # seconds; shorter clips are left out
normalise: auto  # [auto | bool] zero mean and unit variance per clip; auto follows init_from, and else is True
augment: null  # [object] a speechbrain.augment.augmenter.Augmenter, applied to each training clip

# Updates
max_steps: 400000  # optimizer updates
update_seconds: 5760.0  # 1.6 hours of audio per update, over all ranks
micro_batch_seconds: auto  # audio per forward pass; auto fits it to the memory and ranks at the first start
lr: 5e-4  # the peak learning rate
warmup_share: 0.08  # then a linear decay
weight_decay: 0.01
log_every: 100
valid_every: 5000
checkpoint_every: 5000
best_metric: contrastive_loss

# Model
conv_channels: 512  # [null | int >= 1] width of the seven convolutions
conv_norm: group  # [null | group | layer] group is the Base style; layer is that of Large and XLS-R
conv_bias: False  # [null | bool] whether the convolutions have a bias
pre_norm: False  # [null | bool] layer norm before each Transformer block, not after it
hidden_size: 768  # [null | int >= 1] width of the Transformer
num_layers: 12  # [null | int >= 1] its depth
num_heads: 12  # [null | int >= 1] attention heads; must divide hidden_size
feed_forward_size: 3072  # [null | int >= 1] inner width of each feed-forward block
position_kernel: 128  # [null | int >= 1] frames that the positional convolution spans
position_groups: 16  # [null | int >= 1] its groups; must divide hidden_size
codebook_groups: 2  # [int >= 1] a target is one code from each group
codebook_size: 320  # [null | int >= 2] codes per group; small updates need a small codebook
target_size: 256  # [null | int >= 1] width of the targets, and of the space they are compared in
dropout: 0.1  # [float >= 0, < 1] in the Transformer, on attention, and after the convolutions
layer_drop: 0.05  # [float >= 0, < 1] the chance that a micro-batch skips a Transformer layer

# Objective
mask_prob: 0.65  # [float > 0, <= 1] overlapping spans at this rate cover about 49% of the frames
mask_length: 10  # [int >= 1] frames per span; spans shrink on short clips
num_distractors: 100  # [int >= 1] drawn with replacement from the clip's other masked frames
logit_temperature: 0.1  # [float > 0] divides the cosine similarities
diversity_weight: 0.1  # [float >= 0] rewards using every code
feature_penalty_weight: 10.0  # [float >= 0] stabiliser: on the mean square of the convolutions' output
feature_grad_scale: 0.1  # [float >= 0] stabiliser: scales the gradient into the convolutions
gumbel_start: 2.0  # [float > 0] the quantiser's temperature at the first step
gumbel_end: 0.5  # [float > 0] its floor
gumbel_decay: 0.999995  # [null | float > 0, <= 1] its factor per step; null reaches the floor at schedule_steps

# Probe: is pre-training helping with your task?
probe_folder: auto  # [null | text] labelled audio for a small CTC head on frozen features; auto takes the data's own transcripts
probe_every: null  # [int >= 1] updates between probes, from step 0; null means valid_every
probe_layer: null  # [int >= 0] the Transformer layer it reads; null is the output
probe_steps: 400  # [int >= 1] updates of the head
probe_minutes: 20.0  # [float > 0] the most audio it trains on; it is scored on up to a quarter as much

# Guards
collapse_patience: 200  # [int >= 1] stop after this many steps with about one code per group {free}
stall_patience: 10000  # [int >= 1] warn after this many steps with the contrastive loss at chance {free}

# The parts
model: !apply:wav2vec.model.build_model
  init_from: !ref <init_from>
  sizes:
    conv_dim: !ref <conv_channels>
    feat_extract_norm: !ref <conv_norm>
    conv_bias: !ref <conv_bias>
    do_stable_layer_norm: !ref <pre_norm>
    hidden_size: !ref <hidden_size>
    num_hidden_layers: !ref <num_layers>
    num_attention_heads: !ref <num_heads>
    intermediate_size: !ref <feed_forward_size>
    num_conv_pos_embeddings: !ref <position_kernel>
    num_conv_pos_embedding_groups: !ref <position_groups>
    num_codevector_groups: !ref <codebook_groups>
    num_codevectors_per_group: !ref <codebook_size>
    codevector_dim: !ref <target_size>
    proj_codevector_dim: !ref <target_size>
  training:
    hidden_dropout: !ref <dropout>
    attention_dropout: !ref <dropout>
    feat_proj_dropout: !ref <dropout>
    feat_quantizer_dropout: !ref <dropout>
    activation_dropout: 0.0
    layerdrop: !ref <layer_drop>
    num_negatives: !ref <num_distractors>
    contrastive_logits_temperature: !ref <logit_temperature>
    diversity_loss_weight: !ref <diversity_weight>
modules:
  model: !ref <model>
masking: !new:wav2vec.masking.SpanMasking
  probability: !ref <mask_prob>
  span: !ref <mask_length>
  distractors: !ref <num_distractors>
gumbel_temperature: !new:auricle.training.GumbelTemperature
  start: !ref <gumbel_start>
  end: !ref <gumbel_end>
  decay: !ref <gumbel_decay>
  steps: !ref <schedule_steps>
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  length_buckets: !ref <length_buckets>
  sorting: !ref <sorting>
  equalise: crop
optimizer: !name:torch.optim.AdamW
  betas: [0.9, 0.98]
  eps: 1e-6
  weight_decay: !ref <weight_decay>
guards:
  - !new:auricle.training.CollapseGuard
    patience: !ref <collapse_patience>
    groups: !ref <codebook_groups>
  - !new:auricle.training.StallGuard
    patience: !ref <stall_patience>
    metric: contrastive_loss
    chance: !apply:math.log1p [!ref <num_distractors>]
    advice: The usual cures are a smaller codebook_size, a lower lr or a larger update_seconds.
