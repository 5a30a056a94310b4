"""Mixed models: the linear algebra, modes and approximations of problems with latent terms.

A latent term is a group, a smooth or a series. Its effects are Gaussian, and their size is learnt.
The symbols follow Bates, Mächler, Bolker and Walker (2015), "Fitting linear mixed-effects models
using lme4", as far as they go:

    η = X·β + Z·b,    b = Λ·u,    u ~ N(0, K⁻¹),

where Λ and K depend on the scales ψ, and K is the identity except for a series.

To read it in order:

- `layout`, `jacobian` and `system` put all the unknowns in one vector.
- `nesting`, `blocks`, `level_factors` and `cholesky` factorise its precision.
- `conditional_mode` finds its mode given the scales, and `laplace` and `adjoint` integrate it out.
- `search`, `boundary` and `marginal_mode` find the scales' mode.
- `sd_scan`, `other_modes` and `level_modes` look for further modes.
- `collapsed_likelihood`, `variational` and `incomplete_cholesky` serve the samplers.
- `stages`, `working_variance`, `stage_maps` and `transport` standardise the effects for them.
- `partial_residuals` and `knots` choose a smooth's basis.
"""
