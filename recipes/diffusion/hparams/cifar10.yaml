# CIFAR-10 at the settings of i-DODE, which reports 2.56 bits per dimension after second_order.yaml has followed this.
# data_folder holds the Python or the binary version, unpacked: data_batch_1 to data_batch_5, and test_batch.
extends: audio.yaml

data_kind: images
depth: 32
fold: 1
fourier_cycles: [64, 128]
fade_fourier: False
max_steps: 6000000
batch_size: 128
valid_every: 20000
checkpoint_every: 20000
ode_draws: 5
