"""Representational similarity: dissimilarity matrices (RDMs), and how alike they are."""
