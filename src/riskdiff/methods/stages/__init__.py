"""The stages of `posterior`, each of which fits one part of its model."""
