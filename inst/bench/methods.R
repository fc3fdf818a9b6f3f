# Times what users call on a finished fit, beside the fit itself.
#
#   Rscript methods.R [threads=2] [calls=summary,plot,...] [small|large|smooths|levels|joint]...
#
# Each call is timed once, after a first use on a small model has loaded its code.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
library(fastgam)
options(fastgam.threads = threads, fastgam.device = setting("device", "cpu"))
grDevices::pdf(NULL)

models <- list(
  small = function() workloads$logistic(1e3),
  large = function() workloads$logistic(1e6),
  smooths = function() {
    d <- additive_frame(1e5, 30)
    d$y <- rpois(1e5, exp(d$eta))
    list(formula = smooths(30), family = poisson(), data = d)
  },
  levels = function() {
    d <- additive_frame(2e5, 2)
    d[c("id", "region")] <- list(factor(sample(2e4, 2e5, TRUE)), factor(sample(300, 2e5, TRUE)))
    d$y <- d$eta + rnorm(2e4)[d$id] + rnorm(2e5)
    list(
      formula = smooths(2, extra = c("region", 's(id, bs = "re")')),
      family = gaussian(),
      data = d
    )
  },
  joint = function() {
    d <- additive_frame(2e5, 3)
    d$y <- findInterval(2 * d$eta + rlogis(2e5), c(-1, 1))
    list(formula = list(smooths(3), ~ s(x1) + s(x2)), family = multinom(2), data = d)
  }
)

calls <- alist(
  print = print(fit),
  summary = summary(fit),
  anova = anova(fit),
  compare = anova(fit, fit, test = "Chisq"),
  AIC = AIC(fit),
  plot = plot(fit, pages = 1),
  partial = plot(fit, pages = 1, residuals = TRUE),
  residuals = residuals(fit),
  pearson = residuals(fit, "pearson"),
  cooks = cooks.distance(fit),
  vcov = vcov(fit, unconditional = TRUE),
  sandwich = vcov(fit, sandwich = TRUE),
  vcomp = gam.vcomp(fit),
  k.check = k.check(fit),
  check = fastgam_check(fit),
  concurvity = fastgam_concurvity(fit),
  pairwise = fastgam_concurvity(fit, full = FALSE),
  vis.gam = vis.gam(fit, c("x1", "x2")),
  one_row = predict(fit, data[1, ], se.fit = TRUE),
  link = predict(fit, data),
  response = predict(fit, data, "response", se.fit = TRUE),
  terms = predict(fit, data, "terms", se.fit = TRUE),
  iterms = predict(fit, data, "iterms", se.fit = TRUE),
  lpmatrix = predict(fit, data, "lpmatrix"),
  pirls_rows = pirls_rows(fit$family, fit$y, fit$linear.predictors),
  row_hessian = row_hessian(fit),
  cubature = cubature_covariance(fit)
)
calls <- calls[setting("calls", names(calls))]

# NA for a call that the model does not support.
time_calls <- function(name) {
  set.seed(1)
  w <- models[[name]]()
  fitting <- system.time(fit <- fastgam(w$formula, w$family, w$data))[["elapsed"]]
  seconds <- function(call) {
    run <- function() utils::capture.output(invisible(eval(call, list(fit = fit, data = w$data))))
    tryCatch(system.time(run())[["elapsed"]], error = function(e) {
      message(name, ", ", deparse1(call), ": ", strtrim(conditionMessage(e), 80))
      NA
    })
  }
  c(fit = fitting, vapply(calls, seconds, 0))
}

chosen <- intersect(names(models), arguments)
invisible(time_calls("small"))
print(sapply(if (length(chosen) > 0) chosen else names(models), time_calls), digits = 3)
