"""The closed forms, and the samplers that rest on them. Nothing here imports PyMC."""
