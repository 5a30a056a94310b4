"""From tables, files and formulas to checked blocks of numbers."""
