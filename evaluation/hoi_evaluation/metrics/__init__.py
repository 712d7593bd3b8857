"""Scores, from labels and predictions that have already been aligned."""
