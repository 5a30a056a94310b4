"""Modes of problems with no latent terms, and Gaussian approximations at them.

- `ascent` is the one Newton loop. `newton` and `wide` give it steps, for dense and for sparse rows.
- `ridge`, `lasso`, `lad` and `bounded` solve one least-squares problem or the like.
- `profile` and `sigma` find the family's parameters.
- `joint_mode` chooses among all those, `saddles` checks its result, and `mode` holds it.
- `approximation` gives the Gaussian that samplers whiten by, and `baseline_penalty` learns from it.
  `edges` keeps it from the edge of where a curve is defined.
- `starts` and `multistart` look for further modes, and `prior_starts` for all those of a curve.
"""
