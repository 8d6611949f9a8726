defaults:
  - standard
  - _self_

_target_: riskdiff.methods.Posterior
mixtures: null  # has no effect, and is accepted for programs that state it
# The mixture that completes the rows. null chooses by the number of cells.
components: null
factors: null
mixture_steps: ${oc.select:posterior.mixture_steps,null}  # a sweep sets posterior.mixture_steps
# The loss's weight on a cell that is wholly the mixture's guess; a measured cell has 1.
guess_weight: 0.03
# The share of training rows that practise conditioning, which --given and denoise rely on.
evidence_share: 0.3
# false trains a table as one continuous diffusion, with no discrete stage and no rules.
cascade: null
# The discrete stage. It stops sooner if held-out rows stop growing likelier.
discrete_steps: null
discrete_width: null
# Such as 20: the most chains that draw the population's posterior, for intervals.
ensemble: null
