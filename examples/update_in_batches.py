"""Feed a model its rows in batches, and end where one fit of all the rows ends."""

import bayes_linear as bl

FORMULA = "target ~ bmi + bp + s5"
# Default priors and the centring point come from the first batch. Fixing them here makes the
# answer independent of how the rows are split.
PRIORS = {
    "prior": bl.Normal(0, 50),
    "intercept": bl.Normal(0, 500),
    "sigma": bl.Exponential(0.02),
    "center": False,
}

diabetes = bl.datasets.load("diabetes")
first, *later = (diabetes.iloc[start : start + 100] for start in range(0, len(diabetes), 100))


def show(model):
    bmi = model.sample(seed=1, sampler="exact").summary().loc["bmi"]
    print(f"{model.rows} rows: slope of bmi {bmi['mean']:.2f}, sd {bmi['sd']:.2f}")


model = bl.linear(FORMULA, first, **PRIORS)
show(model)
for batch in later:
    model = model.update(batch)  # with Gaussian noise, this reads only the new rows
    show(model)

at_once = bl.linear(FORMULA, diabetes, **PRIORS)
gap = (model.closed_form().coef - at_once.closed_form().coef).abs().max()
print(f"Largest gap to the mode of all rows at once: {gap:.0e}")
