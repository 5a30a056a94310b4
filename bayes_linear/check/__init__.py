"""The mode and the draws, held against answers that were reached another way."""
