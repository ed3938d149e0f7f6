# EfficientNet-B1 on PCEN mel spectrograms, with the settings of Google's Perch. They suit thousands of hours and GPUs.
#   python recipes/classifier/train.py hparams/classifier.yaml --data_folder=/my/labelled
# --help also lists the options that every recipe has: hardware, logging, checkpoints and finding the data.

# Data
data_folder: null  # a folder per class, recordings with Raven tables, or audio that train_csv lists
datasets: []  # several sets in data_folder, each {folder, name, table, weight, split, classes}; see README.md {data}
label_column: null  # [text] the tables' column of labels; null guesses (label, class, category, species, ...) {data}
label_separator: ";"  # between the labels in one cell {data}
background_labels: [nocall, background]  # [list of text] these mean that no class is present {data}
birdnet_folders: True  # folders called Noise, Other or Silence hold no class, A,B holds both, and -A is not A {data}
read_answers: True  # a table's `answer` column says yes, no or unsure to its row's label, as search.py writes it {data}
fold_column: fold  # the column that the next two keys look in {data}
valid_fold: null  # [text] the fold to validate on; null holds out valid_share of the rest {data}
test_fold: null  # [text] the fold to test on {data}
group_column: null  # [text] rows that agree in this column, such as a site, stay on one side of the split {data}
valid_share: 0.1
stratify: True  # hold out those shares of each class; False holds out recordings by their names alone {data}
raven_overlap: 0.5  # [float >= 0, <= 0.95] the share that training windows of a Raven-annotated recording overlap by {data}
raven_min_seconds: 0.25  # [float >= 0] a window has a selection's label if it holds this much of it, or half of it {data}
raven_sliver: 0.05  # [float >= 0, < 1] no more than this share of a window at a recording's end gets none of its own {data}
sample_rate: 32000  # [int >= 1000, <= 500000] audio is resampled to this
window_seconds: 5.0  # [float >= 0.1, <= 600] what the model hears at once
cache_megabytes: 500.0  # [float >= 0] decoded short clips that each loader process keeps in memory {free}

# Heads
taxonomy: null  # [text] a table with a row per label; other columns, such as genus and family, become heads {free}
head_weights: null  # [object] such as {genus: 0.1}; null gives genus, family and order, or else all columns, 0.001
frame_heads: True  # where labels have times, also learn which frames hold each call, for predict.py --calls {free}

# Updates
max_steps: 1000000  # optimizer updates
batch_size: 256  # [int >= 1] windows per update, over all ranks
micro_batch_size: 32  # [int >= 1] windows per forward pass, and for batch norm; lower it if memory runs out
lr: 1e-3
warmup_share: 0.0
lr_decay: constant
weight_decay: 0.0
log_every: 250
valid_every: 25000
checkpoint_every: 25000
checkpoint: best
best_metric: label_cmap
best_is: highest

# Front end
hop_samples: 320  # [int >= 1] between frames
frame_samples: 640  # [int >= 4, <= 8192] of the Hann window; the FFT has the next power of two
mel_bands: 128  # [int >= 1, <= 1024] frequency bands of the spectrogram
mel_low_hz: 50.0  # [float >= 0] where the lowest band begins
mel_high_hz: null  # [float > 0] null is half the sample rate
mel_power: 1  # [int >= 1, <= 2] 1 for magnitudes, 2 for powers
scaling: pcen  # [pcen | log] PCEN evens out steady background noise
pcen_smoothing: 0.01  # [float > 0, <= 1] each frame's share in the running level
pcen_gain: 0.8  # [float >= 0] the power of that level that a band is divided by
pcen_bias: 0.01  # [float > 0] added before the root
pcen_root: 4.0  # [float > 0] compresses the result
log_floor: 1e-5  # [float > 0] with log scaling, quieter bands count as this

# Backbone
backbone: efficientnet  # [efficientnet | cnn | wav2vec | frozen] for the last two, use wav2vec.yaml or embedder.yaml
efficientnet_size: 1  # [int >= 0, <= 7] B0 to B7
cnn_channels: [32, 64, 128, 256]  # [list of int >= 1] one block of the small CNN each
wav2vec_layer: null  # [int >= 0] the Transformer layer that is pooled; null is the output
freeze_wav2vec: True  # False tunes its Transformer too
dropout: 0.2  # [float >= 0, < 1] on the embedding

# Heads on a frozen model, in place of the front end, backbone and augmentation; see embedder.yaml
embedder: null  # [text] a classifier's export, a speech encoder, or an ONNX or TFLite file that takes a waveform
embedding_tensor: null  # [text] in such a file; null is the output called embedding, or else the last layer's input
embedder_rate: null  # [int >= 1000, <= 500000] the sample rate of a file that is not BirdNET, Perch or an export
embedder_layer: null  # [int >= 0] the layer of a speech encoder that is pooled; null is its output
embedding_folder: null  # [text] where embeddings are kept, for search.py too; null is results/embeddings {free}

# Augmentation
min_peak: 0.15  # [float > 0] each training window is scaled to a random peak of at least this
max_peak: 0.25  # [float > 0] the highest such peak
eval_peak: 0.2  # [float > 0] the peak in evaluation and in the export
mixed_share: 0.6  # [float >= 0, <= 1] windows that get another added, with the labels of both
low_pass_share: 0.0  # [float >= 0, <= 1] windows whose high bands are damped, as by distance
masks: 0  # [int >= 0, <= 100] spans of time, and as many of frequency, hidden in each spectrogram
time_mask_share: 0.1  # [float >= 0, <= 1] the longest span, as a share of the frames
band_mask_share: 0.1  # [float >= 0, <= 1] the same for bands

# Export
export_outputs: []  # [list of text] some of the heads' names, embedding and frontend; empty means all {free}
export_batch_size: null  # [int >= 1, <= 1024] a fixed number of windows; null leaves it free {free}
export_fp16: False  # also write model.fp16.onnx, and .tflite, whose weights take half the space {free}
export_int8: False  # also write model.int8.onnx, and .tflite, calibrated on training windows and checked on validation {free}
export_tflite: False  # also write model.tflite and labels.txt {free}
tflite_converter: null  # [text] the onnx2tf command, which has an environment of its own; null looks on PATH {free}

# The parts
update_seconds: !ref <batch_size> * <window_seconds>
micro_batch_seconds: !ref <micro_batch_size> * <window_seconds>
batching: !new:auricle.data.Batching
  micro_batch_seconds: !ref <micro_batch_seconds>
  example_seconds: !ref <window_seconds>
window_reader: !new:classifier.data.augment.WindowReader
  sample_rate: !ref <sample_rate>
  seconds: !ref <window_seconds>
  cache_megabytes: !ref <cache_megabytes>
augmentation: !new:classifier.data.augment.Augmentation
  min_peak: !ref <min_peak>
  max_peak: !ref <max_peak>
  mixed_share: !ref <mixed_share>
  low_pass_share: !ref <low_pass_share>
  masks: !ref <masks>
  time_mask_share: !ref <time_mask_share>
  band_mask_share: !ref <band_mask_share>
heads: !apply:classifier.heads.choose_heads
  run: !ref <this_run>
  taxonomy: !ref <taxonomy>
  weights: !ref <head_weights>
  init_from: !ref <init_from>
mel: !new:classifier.network.frontend.MelSpectrogram
  sample_rate: !ref <sample_rate>
  hop: !ref <hop_samples>
  length: !ref <frame_samples>
  bands: !ref <mel_bands>
  low_hz: !ref <mel_low_hz>
  high_hz: !ref <mel_high_hz>
  power: !ref <mel_power>
model: !apply:classifier.network.model.build_model
  heads: !ref <heads>
  backbone: !ref <backbone>
  init_from: !ref <init_from>
  sample_rate: !ref <sample_rate>
  window_seconds: !ref <window_seconds>
  dropout: !ref <dropout>
  mel: !ref <mel>
  scaling: !ref <scaling>
  embedder: !ref <embedder>
  embedding_tensor: !ref <embedding_tensor>
  embedder_rate: !ref <embedder_rate>
  embedder_layer: !ref <embedder_layer>
  embedding_folder: !ref <embedding_folder>
  parts:
    pcen: !name:classifier.network.frontend.PCEN
      smoothing: !ref <pcen_smoothing>
      gain: !ref <pcen_gain>
      bias: !ref <pcen_bias>
      root: !ref <pcen_root>
    log: !name:classifier.network.frontend.LogScaling
      floor: !ref <log_floor>
    efficientnet: !name:classifier.network.backbones.EfficientNet
      size: !ref <efficientnet_size>
    cnn: !name:classifier.network.backbones.SmallCNN
      bands: !ref <mel_bands>
      channels: !ref <cnn_channels>
    wav2vec: !name:classifier.network.backbones.Wav2Vec
      source: !ref <init_from>
      layer: !ref <wav2vec_layer>
      frozen: !ref <freeze_wav2vec>
      gradient_checkpointing: !ref <gradient_checkpointing>
modules:
  model: !ref <model>
loss: !name:classifier.network.loss.sigmoid_cross_entropy  # or classifier.network.loss.focal, or your own, per clip and class
