"""Scores of features: tensors in, numbers out. `table.py` declares every score."""
