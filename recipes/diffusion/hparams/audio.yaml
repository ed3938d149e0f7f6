# A likelihood model of one-second log-mel patches. It suits tens of hours of audio and a GPU.
#   python recipes/diffusion/train.py hparams/audio.yaml --data_folder=/my/audio
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

init_from: null  # an export of this recipe; it brings its own network, schedule and format of the data

# Data
data_folder: null  # audio, or images: picture files, .npy or .npz, or the files of MNIST, CIFAR-10 or ImageNet-32
data_kind: auto  # [auto | audio | images] auto is audio if there is any
sample_rate: 16000  # [int >= 1000, <= 500000] audio is resampled to this
frame_samples: 1024  # [int >= 16, <= 16384] of the Hann window and the FFT
hop_samples: 256  # [int >= 1] between frames
mel_bands: 64  # [int >= 1, <= 256] a patch's height
patch_frames: 64  # [int >= 4, <= 256] and its width
floor_db: -110.0  # [float] the lowest of the 256 levels, against a full-scale sine
ceiling_db: 0.0  # [float] and the highest
patch_overlap: 0.5  # [float >= 0, <= 0.95] the share that training patches overlap by {data}
image_size: 32  # [int >= 2, <= 256] picture files are scaled and cropped to this square; arrays keep their size
grey: False  # read picture files as one channel, not three
test_last: null  # [int >= 1] test on the last so many images that would otherwise be trained on {data}
test_on_valid: False  # test on the images that are named as validation, and validate on valid_share of the others {data}
flip: False  # mirror half of the training examples; the network is told which
rotate: False  # turn half of them by right angles

# Process and loss
schedule: vp  # [vp | sp] variance preserving, or a straight path
prediction: velocity  # [velocity | noise] what the network gives
importance_sampling: True  # draw times by their weight in the loss; only for velocities
high_noise_share: 0.0  # [float >= 0, <= 0.9] examples that train only on high noise: better shaped samples in a short run
second_order_weight: 0.0  # [float >= 0] of the second-order loss; see second_order.yaml

# Network
channels: 128  # [int >= 2] the U-Net's width
depth: 8  # [int >= 0] its residual blocks on the way down
fourier_cycles: [2, 4, 8, 16, 32, 64, 128]  # [list of float > 0] sines and cosines of the input show its fine detail; a level is 1/128 wide
fade_fourier: True  # each fades out where the noise is wider than its wave, which makes the ODE far cheaper
fold: 2  # [int >= 1] squares of this many pixels become one place; 2 leaves a quarter of the places
overview_width: 0  # [int >= 0] of a perceptron that sees the whole picture, for a U-Net too shallow to; 0 is none
dropout: 0.1  # [float >= 0, < 1]

# Updates
max_steps: 200000  # optimizer updates
batch_size: 64  # [int >= 1] examples per update, over all ranks
micro_batch_size: 16  # [int >= 1] examples per forward pass; lower it if memory runs out
lr: 2e-4
warmup_steps: 100
lr_decay: constant
ema_decay: 0.9999
valid_every: 5000
checkpoint_every: 5000

# Evaluation
bound_draws: 8  # [int >= 1] times per example for the variational bound {free}
valid_ode_examples: 0  # [int >= 0 | null] how many of the split also get the ODE's likelihood; null is all {free}
test_ode_examples: null  # [int >= 0] the same for the test split {free}
ode_tolerance: 1e-5  # [float > 0, < 1] relative and absolute {free}
ode_max_evaluations: 10000  # [int >= 10] a solve that needs more is an error {free}
ode_trace: hutchinson  # [hutchinson | exact] exact takes a backward pass for each dimension {free}
dequantisation: truncated_normal  # [truncated_normal | uniform] {free}
importance_samples: 1  # [int >= 1] more give a tighter bound, at a solve each {free}
ode_draws: 1  # [int >= 1] bounds that are averaged for each example {free}
logged_samples: 16  # [int >= 0, <= 1024] in the grid that each validation draws, beside as many real examples {free}
logged_samples_tolerance: 1e-3  # [float > 0, < 1] of the solver, for that grid {free}

# The parts
update_seconds: !ref <batch_size>
micro_batch_seconds: !ref <micro_batch_size>
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  example_seconds: 1.0
model: !apply:diffusion.model.build_model
  init_from: !ref <init_from>
  run: !ref <this_run>
  dropout: !ref <dropout>
  spectrogram:
    - !ref <sample_rate>
    - !ref <frame_samples>
    - !ref <hop_samples>
    - !ref <mel_bands>
    - !ref <patch_frames>
    - !ref <floor_db>
    - !ref <ceiling_db>
  schedule: !ref <schedule>
  prediction: !ref <prediction>
  unet:
    channels: !ref <channels>
    depth: !ref <depth>
    cycles: !ref <fourier_cycles>
    fade: !ref <fade_fourier>
    fold: !ref <fold>
    overview_width: !ref <overview_width>
modules:
  model: !ref <model>
likelihood: !new:diffusion.ode.Likelihood
  solver: !new:diffusion.ode.Solver
    tolerance: !ref <ode_tolerance>
    max_evaluations: !ref <ode_max_evaluations>
  trace: !ref <ode_trace>
  dequantisation: !ref <dequantisation>
  importance_samples: !ref <importance_samples>
  draws: !ref <ode_draws>
logging_solver: !new:diffusion.ode.Solver
  tolerance: !ref <logged_samples_tolerance>
  max_evaluations: !ref <ode_max_evaluations>
optimizer: !name:torch.optim.AdamW
  betas: [0.9, 0.99]
  weight_decay: !ref <weight_decay>
