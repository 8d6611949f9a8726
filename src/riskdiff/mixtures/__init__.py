"""Gaussian mixtures of the clean rows, fitted through known noise and gaps."""
