"""What is computed from a problem and its draws."""
