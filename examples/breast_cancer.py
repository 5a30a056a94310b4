"""A whole classification study. It writes cancer.nc and cancer.html in the current folder."""

import bayes_linear as bl

cancer = bl.datasets.load("breast_cancer").dropna()
train, new = cancer.iloc[:-5], cancer.iloc[-5:]
fit = bl.logistic("diagnosis ~ .", train).sample(seed=1)
print(fit.diagnostics, fit.check(), f"LOO elpd {fit.loo().elpd:.1f}", sep="\n\n")

# Leave-one-out probabilities, because the model has seen the rows that set the threshold.
loo = fit.loo_predict()
cut = bl.metrics.choose_threshold(loo["observed"], loo["mean"], recall=0.98, probability=0.9)
print(f"\nThreshold {cut:.3f}", fit.predict(new).assign(call=fit.classify(new, cut)), sep="\n")

fit.save("cancer.nc")
fit.report("cancer.html")
