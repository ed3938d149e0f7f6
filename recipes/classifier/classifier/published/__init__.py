"""A published model's own classes, such as BirdNET's species."""
