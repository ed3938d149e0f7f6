"""The audio encoders, the decoder, and what joins them."""
