"""From evidence to a verdict: the combiner, the published score, the budget and the MRF."""
