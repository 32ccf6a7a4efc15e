"""The gate: from two commits to a verdict."""
