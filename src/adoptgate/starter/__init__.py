"""The files that `adoptgate init` writes."""
