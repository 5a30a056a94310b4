# Rscript peers.R TOOL FILE FORMULA FAMILY: one fit, timed without reading the file, as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
tool <- arguments[1]
rows <- read.csv(arguments[2])
formula <- arguments[3]
family <- switch(arguments[4],
  linear = gaussian(), logistic = binomial(), poisson = poisson(), gamma = Gamma("log"),
  beta = glmmTMB::beta_family(), inflated = , salamanders = glmmTMB::nbinom2()
)
zeros <- switch(arguments[4], inflated = ~ x0 + x1, salamanders = ~mined, ~0)
for (bar in regmatches(formula, gregexpr("(?<=\\| )\\w+", formula, perl = TRUE))[[1]]) {
  rows[[bar]] <- factor(rows[[bar]])
}

if (tool == "lme4") {
  suppressMessages(library(lme4))
  formula <- as.formula(formula)
  # Leaving out the derivatives that only serve its convergence warnings is lme4's own advice for speed.
  fit <- function() if (arguments[4] == "linear") {
    lmer(formula, rows, control = lmerControl(calc.derivs = FALSE))
  } else {
    glmer(formula, rows, family, control = glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE))
  }
  shown <- fixef
} else if (tool == "glmmTMB") {
  suppressMessages(library(glmmTMB))
  if ("t" %in% names(rows)) rows$t <- factor(rows$t)
  formula <- as.formula(sub("ar1(t", "ar1(0 + t", formula, fixed = TRUE))
  fit <- function() glmmTMB(formula, rows, family, zeros, se = FALSE)
  shown <- function(found) fixef(found)$cond
} else if (tool == "coxph" && arguments[4] == "causes") {
  # One fit for each cause, which is quicker than coxph's own model of several states.
  suppressMessages(library(survival))
  formulas <- lapply(1:2, function(k) as.formula(sub("y ~", sprintf("Surv(y, state == %d) ~", k), formula, fixed = TRUE)))
  fit <- function() lapply(formulas, function(each) coxph(each, rows))
  shown <- function(found) unlist(lapply(found, coef))
} else if (tool %in% c("coxph", "survreg")) {
  suppressMessages(library(survival))
  formula <- as.formula(sub("y ~", "Surv(y, died) ~", formula, fixed = TRUE))
  fit <- function() get(tool)(formula, rows)
  shown <- coef
} else if (tool == "glm") {
  fit <- function() glm(as.formula(formula), family, rows)
  shown <- coef
} else {
  suppressMessages(library(mgcv))
  formula <- as.formula(gsub(")", ', bs = "cr")', formula, fixed = TRUE))
  fit <- function() switch(tool,
    gam = gam(formula, family, rows, method = "REML"),
    bam = bam(formula, family, rows),
    discrete = bam(formula, family, rows, discrete = TRUE, nthreads = 2)
  )
  shown <- function(found) predict(found, rows[1:10, ], type = "response")
}
seconds <- system.time(found <- fit())[["elapsed"]]
# A short fit is timed again, without what its first call loads.
if (seconds < 3) seconds <- median(replicate(3, system.time(fit())[["elapsed"]]))
cat(sprintf('{"seconds": %g, "mean": [%s]}\n', seconds, paste(shown(found), collapse = ", ")))
