"""Estimates and intervals: pure functions of arrays."""
