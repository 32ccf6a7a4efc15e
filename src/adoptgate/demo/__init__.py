"""A simulated judge swap in a scratch repository, for `adoptgate demo`."""
