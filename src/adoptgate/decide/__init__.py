"""Metrics and the rule engine: pure functions of the evidence."""
