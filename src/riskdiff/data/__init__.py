"""LightningDataModules that yield (x̃₀, r)."""
