"""What was seen of each cell, as a likelihood of its clean value."""
