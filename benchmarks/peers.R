# Rscript peers.R TOOL FILE FORMULA FAMILY: one fit, timed without reading the file, as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
tool <- arguments[1]
rows <- read.csv(arguments[2])
formula <- arguments[3]

if (tool == "lme4") {
  suppressMessages(library(lme4))
  formula <- as.formula(formula)
  for (bar in findbars(formula)) rows[[deparse(bar[[3]])]] <- factor(rows[[deparse(bar[[3]])]])
  # Leaving out the derivatives that only serve its convergence warnings is lme4's own advice for speed.
  fit <- function() if (arguments[4] == "linear") {
    lmer(formula, rows, control = lmerControl(calc.derivs = FALSE))
  } else {
    glmer(formula, rows, binomial, control = glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE))
  }
  shown <- fixef
} else if (tool == "glmmTMB") {
  suppressMessages(library(glmmTMB))
  rows <- transform(rows, t = factor(t), g = factor(g))
  formula <- as.formula(sub("ar1(t", "ar1(0 + t", formula, fixed = TRUE))
  fit <- function() glmmTMB(formula, rows, se = FALSE)
  shown <- function(found) fixef(found)$cond
} else {
  suppressMessages(library(mgcv))
  formula <- as.formula(gsub(")", ', bs = "cr")', formula, fixed = TRUE))
  fit <- function() switch(tool,
    gam = gam(formula, data = rows, method = "REML"),
    bam = bam(formula, data = rows),
    discrete = bam(formula, data = rows, discrete = TRUE, nthreads = 2)
  )
  shown <- function(found) predict(found, rows[1:10, ])
}
seconds <- system.time(found <- fit())[["elapsed"]]
cat(sprintf('{"seconds": %g, "mean": [%s]}\n', seconds, paste(shown(found), collapse = ", ")))
