# Rscript samples.R TOOL FILE FORMULA: one analysis, timed without reading the file, as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[2])
suppressMessages(library(c(mice = "mice", svyglm = "survey", rq = "quantreg")[[arguments[1]]], character.only = TRUE))
formula <- arguments[3]
analyse <- switch(arguments[1],
  mice = function() {
    tables <- mice(rows, m = 20, printFlag = FALSE, seed = 1)
    pool(with(tables, glm(as.formula(formula), binomial)))$pooled$estimate
  },
  svyglm = function() {
    design <- svydesign(~cluster, strata = ~stratum, weights = ~w, data = rows)
    coef(svyglm(as.formula(formula), design, family = quasibinomial()))
  },
  # The interior-point method, and the bootstrap that is built on it, are rq's quickest at this size.
  rq = function() {
    fit <- rq(as.formula(formula), 0.9, rows, method = "fn")
    summary(fit, se = "boot", bsmethod = "pxy", R = 200)$coefficients[, 1]
  }
)
seconds <- system.time(found <- analyse())[["elapsed"]]
if (seconds < 3) seconds <- median(replicate(3, system.time(analyse())[["elapsed"]]))
cat(sprintf('{"seconds": %g, "mean": [%s]}\n', seconds, paste(found, collapse = ", ")))
