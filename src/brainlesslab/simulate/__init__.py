"""Stepping networks: batches, noise, readouts, and running one block."""
