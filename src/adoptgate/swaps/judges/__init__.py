"""A judge swap: two panels grade the same stored answers."""
