"""The node, its parameters and its diagnostics."""
