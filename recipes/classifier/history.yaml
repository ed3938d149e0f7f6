# What stored runs of earlier releases need. A new copy of the recipe has no such file.
# By the release that added it: each key that those runs lack, with the value that does what they did.
added_keys:
  2:
    stratify: false
    birdnet_folders: false
    read_answers: false
    export_tflite: false
    embedder: null
    embedding_tensor: null
    embedder_rate: null
    embedder_layer: null
    embedding_folder: null
    tflite_converter: null
    raven_sliver: 0.0
  3:
    frame_heads: false
    export_int8: false
