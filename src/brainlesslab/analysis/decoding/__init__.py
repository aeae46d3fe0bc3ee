"""Fitting on some rows and predicting others: ridge, folds, cross-validation and metrics."""
