"""What a rule can limit. A new metric is one entry in one of these modules."""
