"""From a formula and typed columns to checked blocks of numbers."""
