_target_: riskdiff.methods.XD
sde: ${sde}
noise: ${noise}
# A sweep over several methods sets these two under a top-level `xd` key.
# 1, 2, 4, ... components are tried. null allows up to 32, and fewer on wide or long tables.
max_components: ${oc.select:xd.max_components,null}
iterations: ${oc.select:xd.iterations,40}  # EM steps for each of them
ensemble: null  # such as 20: the most chains that draw the population's posterior, for intervals
