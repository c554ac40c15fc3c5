"""Scores of anyone's features."""
