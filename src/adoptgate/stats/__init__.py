"""Estimates and intervals: pure functions of arrays.

They name `scipy.special` in full, so that it loads on first use and not with every command.
"""
