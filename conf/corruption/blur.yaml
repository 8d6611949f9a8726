# For arrays: a Gaussian blur of its own for each, and then noise.
_target_: riskdiff.data.array_damage.Blur
width: 1.0 # its standard deviation, in pixels
spread: 0.5 # each array's is uniform within width * (1 ± spread)
level: 0.1 # the noise's scale, in standard deviations of the blurred values
noise: ${noise}
