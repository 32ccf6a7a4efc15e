"""The append-only git branch that records every trial."""
