"""The reduced-rank forward model, and cross-validation over all, regional or local features."""
