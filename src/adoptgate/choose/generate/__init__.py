"""`generate`: fresh cases, written by teacher models to a blueprint that a person has read."""
