"""Matching rules, metrics and the report."""
