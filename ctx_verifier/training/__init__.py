"""Fitting, folds and model selection."""
