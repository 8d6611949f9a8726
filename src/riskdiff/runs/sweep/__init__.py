"""Runs and sweeps: what to run, what is already done, and where and how to run the rest."""
