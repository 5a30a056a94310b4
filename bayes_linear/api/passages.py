"""What the `help()` of several public functions has in common. `docstrings.py` puts it there."""

from bayes_linear.docstrings import arguments

# For the functions that build a model.
BUILDING = arguments("""
    formula: As in R, such as `"y ~ x + log(z) + C(g)"`. It may have groups `(1 | g)`, smooth
        curves `s(x)` and series `ar1(t)`. Or pass X here, as an array or a frame.
    data: A pandas, Polars, Arrow or Dask table, a dict of columns, a path or a `bl.File`.
        After X, pass y here.
    prior: One prior for all slopes, such as `bl.Normal(0, 1)`, or `{term: prior}` for some.
        It is in the data's units. The defaults are wide, and scaled to the data.
    intercept: The intercept's prior, or False for no intercept.
    sigma: The noise's scale: a number if it is known, or its prior. Or a formula for its
        logarithm, such as `"~ x"`. Or a column of known standard errors, for a meta-analysis.
    sigma_prior: With a formula in `sigma`, the prior of its coefficients, or `{term: prior}`.
    noise: `"gaussian"`; `"student"` for data with outliers; or `"laplace"` to fit the median.
        Or a noise such as `bl.StudentNoise(nu=4)`.
    event: Which of a response's two values is modelled as 1. By default it is 1, True, or the
        later in sorted or categorical order. A response coded 1 and 2 needs it.
    trials: How many trials each row had: a column, a number or an array. The response then
        counts the successes.
    exposure: How much time or room each count had: a column, a number or an array. Give it
        as it is, and not its logarithm.
    zero_inflation: For counts with extra zeros, a formula for the log odds of one, such as
        `"~ 1"` or `"~ age"`. The other rows may be 0 too.
    hurdle: A formula for the log odds of a zero, such as `"~ 1"` or `"~ age"`. The main
        formula is then for the rows above 0.
    zero_prior: For the formula of the zeros, the prior of its coefficients, or `{term: prior}`.
    group_sd: The sd of `(1 | g)`, `s(x)` or `ar1(t)`: its prior, or a number if it is known.
        Or a dict of those, by term or by row of the summary.
    center: Whether the intercept's prior applies at the predictors' means, or else at zero.
        The reported intercept is the usual one either way.
    weights: A column or an array. Whole numbers count rows, so 2 is the row twice. Other
        numbers are taken as a survey's weights. They are never precisions, as `lm`'s are.
    offset: A known part of the linear predictor: a column or an array.
    missing: `"raise"` makes a missing value an error, and `"drop"` leaves its row out.
        `"impute"` imputes missing predictors within the model, and leaves out rows with no
        response. It cannot be used with weights, a survey or `cluster`.
    survey: A `bl.Survey`, whose weights, strata and clusters the fit then allows for.
    cluster: A column, such as a school's id, whose rows may be alike. The intervals are then
        cluster-robust. A model cannot have both this and a group such as `(1 | g)`.
""")

SAMPLING = arguments("""
    draws: How many draws to keep from each chain.
    chains: How many chains to run. The diagnostics need two or more.
    tune: How many steps of warm-up a sampler takes, if it needs any. By default it chooses.
    target_accept: For `"nuts"` and `"hmc"`, the share of moves to accept. Nearer to 1 is
        slower, and diverges less. By default the sampler chooses.
""")

# For the methods of a model, a fit or an estimate.
ASKING = arguments("""
    data: The training rows. Pass them only if they are no longer held, as after `bl.load`.
    interval: The probability that lies between `lower` and `upper`.
    seed: A whole number that makes the random draws repeatable.
    group: The group's name, such as `"g"` for `(1 | g)`. A model with one group needs none.
    offset: The new rows' offsets. Pass them only if the model's came as an array.
    exposure: The new rows' exposures. Pass them only if the model's came as an array.
    groups: For a model with `(1 | g)`. `"include"` uses each known level's own effects,
        `"new"` treats every level as a new one, and `"exclude"` sets the effects to zero.
        Or `{group: choice}`.
    scale: `"model"` answers on the scale of the formula's response, such as `log(y)`.
        `"original"` answers in the units of y.
    times: For a survival model, a list of times. The answer is the chance of surviving to
        each, or with competing causes the chance of each cause by then. A row that has an
        entry time is taken to have reached it.
    by: A column, or a list of them. The rows with each value are averaged separately.
    at: `{column: value}` to set in every row. A list of values gives an answer for each.
    over: A table to average over, in place of the training rows.
    weights: A column of `over` that says how much each row counts, as in a census.
    time: For a survival model, a time or a list. The answer is about the chance of surviving
        to it, or with competing causes the chance of each cause by then.
    until: Like `time`, for the mean time survived up to it, or lost to each cause.
""") | {
    "new_data": "data: The rows to predict: a table, a dict of columns or a path; or X.",
    "as_draws": "draws: Whether to give the draws, as an xarray, in place of the table.",
    "averaged_groups": (
        "groups: For a model with `(1 | g)`. By default the answer is for the whole population\n"
        '    of levels, `"population"`, unless the call names some. `"include"` is for the levels\n'
        '    seen, `"new"` simulates others, and `"exclude"` sets the effects to zero.\n'
        "    Or `{group: choice}`."
    ),
    "linear_model": (
        '>>> diabetes = bl.datasets.load("diabetes")\n'
        '>>> model = bl.linear("target ~ bmi + bp", diabetes)'
    ),
    "linear_fit": (
        '>>> diabetes = bl.datasets.load("diabetes")\n'
        '>>> fit = bl.linear("target ~ bmi + bp", diabetes).sample(seed=1)'
    ),
    "logistic_fit": (
        '>>> wells = bl.datasets.load("wells")\n'
        '>>> fit = bl.logistic("switch ~ arsenic + assoc", wells).sample(seed=1)'
    ),
    "grouped_model": (
        '>>> sleep = bl.datasets.load("sleepstudy")\n'
        '>>> model = bl.linear("Reaction ~ Days + (1 | Subject)", sleep)'
    ),
}
