"""From detections to numbers: when and where each recording was made, counts, and precision by ear."""
