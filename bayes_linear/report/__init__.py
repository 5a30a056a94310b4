"""The printed model and the HTML report."""
