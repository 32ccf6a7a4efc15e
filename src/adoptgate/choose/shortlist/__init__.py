"""`compare`: several candidates through the real gate, and the way to confirm the best."""
