"""Training a method and evaluating it."""
