"""The machine: its cores, its memory, and a progress bar."""
