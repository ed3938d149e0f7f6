"""`auricle doctor`: does this machine train correctly, and how fast? It needs no data and no network."""
