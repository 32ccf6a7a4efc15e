"""A trial and its evidence: all that a verdict is a function of."""
