"""Whether the draws, and the answers that are made of them, can be trusted."""
