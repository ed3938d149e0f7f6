"""From windows to calls: each with its own start, end and range of frequencies."""
