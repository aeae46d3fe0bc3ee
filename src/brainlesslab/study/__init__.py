"""Whole studies: checking, timing, executing and inspecting them."""
