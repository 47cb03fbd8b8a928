"""From evidence to a verdict: combiners, the MRF and its solver."""
