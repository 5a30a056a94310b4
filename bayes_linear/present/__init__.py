"""The printed model, the plots and the report."""
