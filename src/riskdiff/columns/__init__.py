"""A column's kind, scale and spelling, shared by tables and series."""
