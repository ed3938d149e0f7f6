"""Each method as transformers and SpeechBrain have it."""
