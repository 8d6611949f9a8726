"""Irregular readings, and their codec."""
