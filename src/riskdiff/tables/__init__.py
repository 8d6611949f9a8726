"""A table in its own units: reading it, understanding its columns, and coding its cells."""
