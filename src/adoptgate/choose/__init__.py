"""The first round: shortlists, rankings without labels, and fresh cases."""
