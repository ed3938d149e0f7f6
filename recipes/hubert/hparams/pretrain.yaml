# HuBERT Base (Hsu et al., 2021), with its published settings. It suits hundreds of hours and GPUs. Its two rounds are:
#   python recipes/hubert/train.py hparams/pretrain.yaml --data_folder=/my/audio
#   python recipes/hubert/train.py hparams/pretrain.yaml --data_folder=/my/audio --output_folder=results/hubert/second \
#       --teacher=results/hubert/pretrain --clusters=500 --max_steps=400000
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

# Data
data_folder: null  # folder of audio, searched recursively
crop_seconds: 15.625  # [float >= 0.2] longer recordings are cut into pieces of this length
eval_crop_seconds: null  # [float >= 0.2] the same for validation and test; null means crop_seconds
min_duration: 2.0  # seconds; shorter clips are left out
normalise: auto  # [auto | bool] zero mean and unit variance per clip, for models that take waveforms
speed_change: 0.0  # [float >= 0, <= 0.5] each training clip is heard up to this share faster or slower

# Teacher
teacher: null  # [model] any speech encoder or recogniser: a folder, a run or a hub name; null takes cepstra
teacher_layers: auto  # [auto | list of int >= 0] auto takes those at 3/8 and 5/8 of its depth, and for clusters the middle one
teacher_int8: False  # on an x86 CPU, run the teacher in 8-bit integers
output_weight: 1.0  # [float >= 0] a recogniser also teaches its CTC outputs, with this weight; 0 takes only its frames
store_frames: auto  # [auto | bool] run the teacher once for each clip and store its frames; auto does where they fit
frames_folder: null  # [text] where they are stored; runs may share it; null is in the run folder {free}
max_store_gb: null  # [float > 0] the most that they may take; null leaves 1 GB of the disk free {free}

# Objective
targets: clusters  # [clusters | frames] k-means clusters of the teacher's frames, or those frames themselves
clusters: 100  # [int >= 2, <= 65536] how many there are
target_width: 256  # [int >= 2, <= 4096] the principal components of frames, or the width of a cluster's learnt vector
temperature: 0.1  # [float > 0] it divides the cosines with the clusters' vectors
fit_minutes: 60.0  # [float > 0, <= 1200] the training audio that clusters or components are fitted on, in memory
mask_prob: 0.8  # [float >= 0, <= 1] overlapping spans at this rate cover about 57% of the frames
mask_length: 10  # [int >= 1] frames per span; spans shrink on short clips
unmasked_weight: 0.0  # [float >= 0] how much a frame that is not masked counts, beside a masked one

# Updates
max_steps: 250000  # optimizer updates
update_seconds: 2800.0  # audio per update, over all ranks
micro_batch_seconds: auto  # audio per forward pass; auto fits it to the memory and ranks at the first start
lr: 5e-4  # the peak learning rate
warmup_share: 0.08  # then a linear decay
weight_decay: 0.01
max_grad_norm: 10.0
log_every: 200
valid_every: 10000
checkpoint_every: 5000

# Student, when init_from is null
architecture: hubert  # [hubert | conformer | convnet] transformers opens the first two; a convnet learns most in little time
hidden_size: 768  # [int >= 1] its width
num_layers: 12  # [int >= 1] its depth
num_heads: 12  # [int >= 1] hubert, conformer: attention heads; must divide hidden_size
feed_forward_size: 3072  # [int >= 1] hubert, conformer: inner width of each feed-forward block
conv_kernel: 15  # [int >= 1] conformer: frames that each layer's convolution looks back on; odd
position_reach: 32  # [int >= 1] conformer: attention tells distances apart up to so many frames

# Any student
encoder_layers: null  # [int >= 1] keep only the first layers
dropout: 0.1  # [float >= 0, < 1] in the layers, on attention, and after the input's projection
layer_drop: 0.05  # [float >= 0, < 1] the chance that a micro-batch skips a layer

# Probe: is pre-training helping with your task?
probe_folder: auto  # [null | text] labelled audio for a small CTC head on frozen features; auto takes the data's own transcripts
probe_every: null  # [int >= 1] updates between probes, from step 0; null means valid_every
probe_layer: null  # [int >= 0] the layer it reads; null is the output
probe_steps: 400  # [int >= 1] updates of the head
probe_minutes: 20.0  # [float > 0] the most audio it trains on; it is scored on up to a quarter as much

# The parts
vocabulary: !apply:hubert.teacher.taught_vocabulary
  teacher: !ref <teacher>
  output_weight: !ref <output_weight>
model: !apply:hubert.model.build_model
  init_from: !ref <init_from>
  architecture: !ref <architecture>
  layers: !ref <encoder_layers>
  vocabulary: !ref <vocabulary>
  sizes:
    hidden_size: !ref <hidden_size>
    num_hidden_layers: !ref <num_layers>
    num_attention_heads: !ref <num_heads>
    intermediate_size: !ref <feed_forward_size>
  conformer_sizes:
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
head: !apply:hubert.model.build_head
  model: !ref <model>
  targets: !ref <targets>
  width: !ref <target_width>
  clusters: !ref <clusters>
  temperature: !ref <temperature>
modules:
  model: !ref <model>
  head: !ref <head>
masking: !new:auricle.nn.SpanMask
  probability: !ref <mask_prob>
  length: !ref <mask_length>
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  length_buckets: !ref <length_buckets>
  sorting: !ref <sorting>
  equalise: crop
optimizer: !name:torch.optim.AdamW
  betas: [0.9, 0.98]
  eps: 1e-6
  weight_decay: !ref <weight_decay>
