"""Irregular series: sources of readings, their extraction, and the grid that models see."""
