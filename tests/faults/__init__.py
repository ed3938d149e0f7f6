"""The fault drill: real runs are broken in every way that we know, and must survive."""
