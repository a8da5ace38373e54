"""Checking a fit: predictive replicates, leave-one-out scores, and whether its model has changed."""
