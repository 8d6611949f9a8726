"""The Python interface: DataFrames in, DataFrames out."""
