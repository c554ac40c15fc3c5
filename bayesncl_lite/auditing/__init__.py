"""Scores of anyone's features, with the readers of their files."""
