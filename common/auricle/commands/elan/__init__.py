"""`auricle elan`: a recogniser in ELAN's Recognizers tab."""
