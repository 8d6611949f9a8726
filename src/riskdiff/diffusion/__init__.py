"""SDEs, scores, samplers and guidance."""
