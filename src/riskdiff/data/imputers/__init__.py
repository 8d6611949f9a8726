"""Guesses for gaps, each with its risk."""
