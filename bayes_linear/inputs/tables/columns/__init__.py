"""What the names and cells of a table mean, decided a column at a time."""
