"""The files that users write: their models and their readers."""
