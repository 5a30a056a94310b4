"""What one pass over the rows keeps of them: their moments, and their QR triangle."""
