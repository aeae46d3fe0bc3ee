"""The decoding audit: checks, splits, fits, nulls, inference over blocks, and storage."""
