"""From a file or a frame to rows of numbers: `tables`, then `formula`, then `design`."""
