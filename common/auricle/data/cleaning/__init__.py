"""Cleaning as part of the scan: keeping speech, and dropping repeats. It only ever changes the manifests."""
