"""A model swap: two models answer the same cases, and the same instruments score both."""
