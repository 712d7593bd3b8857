"""Finds the fastest way of running a model that agrees with plain float32, and changes to it."""
