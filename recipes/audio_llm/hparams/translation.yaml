# Transcripts and translations, from a few hours of speech whose table has the columns text and translation.
#   python recipes/audio_llm/train.py hparams/translation.yaml --data_folder=/my/labelled
extends: speech.yaml

answer_column: translation
datasets:  # text alone is cheap, so a translation comes six times as often as a clip
  - {folder: ., name: transcription, task: recognition, answer_column: text, questions: Transcribe.}
  - {folder: ., name: translation, task: translation, questions: Translate., weight: 6}
translate_from: transcript

subwords: 1400
hidden_size: 160
beam_size: 1
valid_sample_size: 1000

max_steps: 1500
valid_every: 1500
checkpoint_every: 500
update_seconds: 168.0
micro_batch_seconds: 168.0
lr: 4e-3
