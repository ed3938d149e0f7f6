"""`auricle pack`: many small files into WebDataset tars."""
