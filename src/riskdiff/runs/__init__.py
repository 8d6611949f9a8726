"""Configs, training, a run's folder, sweeps and tracking."""
