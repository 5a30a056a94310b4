"""What groups, smooths and series read of a table."""
