"""Runs a block, and schedules blocks."""
