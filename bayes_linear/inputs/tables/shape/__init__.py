"""All the guessing at where the data stands in a file: its header, its rows and its footer."""
