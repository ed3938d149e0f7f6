# ImageNet-32 at the settings of i-DODE, which reports 3.43 bits per dimension after 250,000 steps of second_order.yaml
# have followed this. data_folder holds the npz or the pickled version, unpacked: train_data_batch_1 to
# train_data_batch_10, and val_data.
extends: cifar10.yaml

test_on_valid: True  # ImageNet publishes no test images at this size
valid_share: 0.004  # about 5,000 images
num_workers: 0  # each loader process would hold all 4 GB of images

channels: 256
max_steps: 2000000
