"""A pre-training step in Auricle, transformers and SpeechBrain."""
