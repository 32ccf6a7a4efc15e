"""The one way to take measurements."""
