"""Draws from the posterior of the population itself, by Gibbs sampling of a Gaussian mixture."""
