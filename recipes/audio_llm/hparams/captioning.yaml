# Captions, on Clotho, AudioCaps, WavCaps or a table with a caption column.
extends: multitask.yaml

datasets: []
task: captioning
max_answer_tokens: 300
beam_size: 3
best_metric: cider
best_is: highest
