# Rscript lme4.R FILE FORMULA FAMILY: one fit, timed without reading the file, as JSON.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
formula <- as.formula(arguments[2])
for (bar in findbars(formula)) rows[[deparse(bar[[3]])]] <- factor(rows[[deparse(bar[[3]])]])
# Leaving out the derivatives that only serve its convergence warnings is lme4's own advice for speed.
seconds <- system.time(fit <- if (arguments[3] == "linear") {
  lmer(formula, rows, control = lmerControl(calc.derivs = FALSE))
} else {
  glmer(formula, rows, binomial, control = glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE))
})[["elapsed"]]
cat(sprintf('{"seconds": %g, "mean": [%s]}\n', seconds, paste(fixef(fit), collapse = ", ")))
