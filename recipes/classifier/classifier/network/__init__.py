"""The front end, the backbones and the heads on them."""
