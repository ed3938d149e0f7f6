# Replace blocks of an ONNX or TFLite model with cheaper ones that learn to give the same outputs.
#   python recipes/rewrite/train.py hparams/rewrite.yaml --model=model.onnx --data_folder=/my/audio
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

# The model and its blocks
model: null  # [text] an .onnx or .tflite file, or an export folder; it is only read
unmodified_model: null  # [text] the original, if model is already a rewrite: its outputs are then the targets
blocks: one  # [one | auto] auto searches the whole model for the cheapest that meets min_agreement
min_agreement: auto  # [auto | float >= 0, <= 1] with the original on validation, or there is no export; auto is 0.98, for a model that chooses among classes; 0 is no limit
input_tensor: null  # [text] where the one block begins; with neither named, it is the costliest that the replacement fits
output_tensor: null  # [text] where it ends; blocks.py lists the choices
input_shape: []  # [list of int >= 1] of one example, such as [3, 224, 224], if the model leaves it free
copied_files: [model.json, config.json, preprocessor_config.json, labels.txt]  # [list of text] from beside the model to its rewrites {free}

# Where it will run
runtime: null  # [null | litert | tflite-micro | onnxruntime] a replacement is kept only if it is faster in that, on this machine; null only reports the time
max_arena: auto  # [auto | int >= 0] bytes that activations may take; auto is the original's for TFLite, and no limit for ONNX; 0 is no limit
int8: auto  # [auto | bool] True makes a float model int8; auto keeps each block as it was
int8_scope: whole  # [whole | block] what int8=True quantises: the whole model after training, or only the replacements, as they train
calibration_examples: 100  # [int >= 1] of the training data, that a whole model's int8 ranges are measured on
weight_bits: auto  # [auto | int >= 2, <= 8] of int8 weights; auto is 8 for TFLite, and 7 for ONNX, which can overflow on x86 with 8

# The search, with blocks=auto
minimise: operations  # [operations | size | latency | arena] size is the file's, latency is measured in the runtime, and arena is the activations' memory
target_factor: null  # [float > 1] go no further than this many times cheaper; null goes as far as the budget allows
cost_shares: null  # [list of float > 0, < 1] of a layer's operations, that low_rank is tried at; null is five from 0.65 to 0.13
trial_share: 0.2  # [float > 0, < 1] of the steps, in which replacements other than low_rank learn before they are ranked
trial_examples: 96  # [int >= 1] of validation, that each replacement's harm is measured on
turns: 4  # [int >= 0] how often more is replaced, tuned briefly and held to the budget
turn_share: 0.4  # [float > 0, < 1] of the steps after the trials; the rest tune the best model
block_loss_weight: 4.0  # [float >= 0] of the errors at the blocks' own outputs, beside that at the model's
shift_share: 0.125  # [float >= 0, <= 1] of their size, that audio and pictures are shifted by; above 0, pictures are also mirrored

# Data
data_folder: null  # audio, pictures, TFRecord files, or .npy and .npz files with a row per example
pixel_range: []  # [list of float] needed for pictures: what the model takes for black and white, such as [0, 255] or [-1, 1]
pixel_mean: []  # [list of float] then taken from each channel, such as [0.485, 0.456, 0.406],
pixel_std: []  # [list of float > 0] and what each is then divided by
labels: auto  # [null | text] for accuracy in the report: folders, a table with the columns file and label, or auto for folders that fit {free}
label_column: null  # [text] that table's column of classes; null guesses (label, class, category, ...) {free}
classes: []  # [list of text] in the order of the model's outputs, if no file beside it says so and it is not alphabetical {free}
sample_rate: null  # [int >= 100] for audio; null takes it from the model.json beside the model
window_overlap: 0.5  # [float >= 0, <= 0.95] the share that training windows of audio overlap by {data}

# The replacement
replacement: auto  # [auto | depthwise_separable | two_layer | low_rank | convolution | fully_connected | custom] auto is the first for one block; a search takes low_rank, or for the arena convolution
custom_replacement: null  # [object] such as !name:my_blocks.Small, which is called with the two shapes
kernel_size: 3  # [int >= 1] of a replacement's convolution
depth_multiplier: 1  # [int >= 1] depthwise filters for each channel
inner_width: 1.0  # [float > 0, <= 16] two_layer: the channels between its layers, as a multiple of the output's
split: auto  # [auto | spatial | depthwise | channels] low_rank: how a layer is split; auto is spatial, and a search also tries depthwise
cost_share: 0.4  # [float > 0, <= 1] low_rank for one block: the share of its operations that it keeps
start_examples: 256  # [int >= 1] low_rank: the training examples that its first weights are fitted on
activation: auto  # [auto | relu | relu6 | none] auto is the block's commonest, or none if the block ends without one
downsample: auto  # [auto | stride | max_pool] auto pools if the block does
structure: plain  # [plain | group_sparse | sparse | clustered] of all weights but the depthwise ones
sparsity_zeros: 2  # [int >= 1] group_sparse: so many zeros
sparsity_group: 4  # [int >= 2] in every so many weights along the input channels
first_sparsity: 0.25  # [float >= 0, < 1] sparse: the share of zeros at the start,
last_sparsity: 0.5  # [float >= 0, < 1] and at the end
clusters: 16  # [int >= 2, <= 256] clustered: the values that a kernel's weights share

# Augmentation of the block's inputs, or in a search the model's
augmentation: mixup  # [none | gaussian | mixup | mixout | mix_gaussian_large | mix_gaussian_small]
mixup_strength: null  # [float >= 0] in place of the preset's; above 1 it goes beyond the two examples
gaussian_strength: null  # [float >= 0] in place of the preset's, in standard deviations of the inputs

# Updates
max_steps: 48000  # optimizer updates; with int8 and a structure, the first half are in floats
batch_size: 32  # [int >= 1] examples per update, over all ranks
micro_batch_size: 32  # [int >= 1] examples per forward pass, for batch norm and for mixup
lr: 1e-3
warmup_share: 0.0
lr_decay: cosine
weight_decay: 0.0
precision: fp32
checkpoint_at: []  # [list of int >= 1] steps that each also give a whole model and its report, in models/ {free}
latency_runs: 50  # [int >= 1] that the report's latency is the median of {free}
latency_threads: 1  # [int >= 1] that it is measured with {free}

# The parts
update_seconds: !ref <batch_size>
micro_batch_seconds: !ref <micro_batch_size>
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  example_seconds: 1.0
plan: !new:rewrite.plan.Plan
  model: !ref <model>
  unmodified_model: !ref <unmodified_model>
  input_shape: !ref <input_shape>
  input_tensor: !ref <input_tensor>
  output_tensor: !ref <output_tensor>
  run: !ref <this_run>
  blocks: !ref <blocks>
  minimise: !ref <minimise>
  replacement: !ref <replacement>
  replacements:
    fully_connected: !name:rewrite.replacements.modules.fully_connected
    convolution: !new:rewrite.replacements.modules.Convolution
      kernel_size: !ref <kernel_size>
      activation: !ref <activation>
      downsample: !ref <downsample>
    depthwise_separable: !new:rewrite.replacements.modules.Convolution
      kernel_size: !ref <kernel_size>
      activation: !ref <activation>
      downsample: !ref <downsample>
      depth_multiplier: !ref <depth_multiplier>
    two_layer: !new:rewrite.replacements.modules.TwoLayers
      inner_width: !ref <inner_width>
      layer: !new:rewrite.replacements.modules.Convolution
        kernel_size: !ref <kernel_size>
        activation: !ref <activation>
        downsample: !ref <downsample>
        depth_multiplier: !ref <depth_multiplier>
    low_rank: !new:rewrite.replacements.low_rank.LowRank
      split: !ref <split>
      cost_share: !ref <cost_share>
    custom: !ref <custom_replacement>
student: !apply:rewrite.plan.build_student
  plan: !ref <plan>
  int8: !ref <int8>
  int8_scope: !ref <int8_scope>
  weight_bits: !ref <weight_bits>
  minimise: !ref <minimise>
  cost_shares: !ref <cost_shares>
  structure: !ref <structure>
  structures:
    plain: !name:rewrite.students.structure.Structure
    group_sparse: !name:rewrite.students.structure.GroupSparsity
      zeros: !ref <sparsity_zeros>
      group: !ref <sparsity_group>
    sparse: !name:rewrite.students.structure.UnstructuredSparsity
      first: !ref <first_sparsity>
      last: !ref <last_sparsity>
    clustered: !name:rewrite.students.structure.Clustering
      clusters: !ref <clusters>
recording: !new:rewrite.recording.Recording
  plan: !ref <plan>
  sample_rate: !ref <sample_rate>
augment: !new:rewrite.data.augment.Augmentation  # [null | object]
  preset: !ref <augmentation>
  mixup: !ref <mixup_strength>
  gaussian: !ref <gaussian_strength>
modules:
  student: !ref <student>
optimizer: !name:torch.optim.NAdam
  weight_decay: !ref <weight_decay>
