# Transcripts and other answers about speech, from an hour or a few: a listener and a small decoder on frozen w2v-BERT.
#   python recipes/audio_llm/train.py hparams/speech.yaml --data_folder=/my/labelled
# The encoder is a download of 2.3 GB. Its frames take 0.75 GB an hour, and ctc's best.yaml can share them.
extends: tiny_sentences.yaml

encoder: wav2vec
encoder_source: facebook/w2v-bert-2.0
encoder_outputs: [9, 15]
listener_blocks: 4
audio_dropout: 0.1
num_layers: 3
beam_size: 5

max_steps: 2000
update_seconds: 24.0
micro_batch_seconds: 24.0
validate_at_start: False
