"""Sample the posterior of a linear regression, check it, and predict with intervals."""

import bayes_linear as bl

diabetes = bl.datasets.load("diabetes")
model = bl.linear("target ~ age + sex + bmi + bp + s5", diabetes)
fit = model.sample(seed=1)
print(model, fit, fit.check(), sep="\n\n")

print("\nThe first three patients, with 90% intervals:")
print(fit.predict(diabetes.head(3)).round(1))

# The draws are plain ArviZ data, so any question about them is a line of arithmetic.
bmi = fit.idata["posterior"]["beta"].sel(term="bmi")
print(f"\nP(slope of bmi > 5) = {float((bmi > 5).mean()):.2f}")
