"""Denoising and conditioning, for any codec and any model."""
