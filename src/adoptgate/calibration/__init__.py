"""Judges measured against people, and probed for bias. Nothing here reads the ledger."""
