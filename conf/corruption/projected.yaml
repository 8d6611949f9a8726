# For arrays: each is seen along a few random directions of its own, with noise.
_target_: riskdiff.data.array_damage.Projection
views: 2
level: 0.03 # the noise's scale, in standard deviations of the projections
noise: ${noise}
