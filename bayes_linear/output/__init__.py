"""Tables, plots, the report and the saved file."""
