"""The two published methods, each whole, with its fitting beside its model."""
