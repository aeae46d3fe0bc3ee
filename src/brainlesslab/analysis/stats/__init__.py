"""Shuffles, p-values, corrections, intervals, and comparing methods."""
