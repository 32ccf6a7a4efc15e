"""Other tools' result files, turned into a sample and its scores."""
