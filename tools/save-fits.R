# Saves small fits of every kind, with questions about each and the installed release's answers.
# tools/save-fits runs this, and tests/testthat/test-releases.R asks the questions again.

library(fastgam)
options(fastgam.device = "cpu", fastgam.threads = 1)
grDevices::pdf(NULL)

set.seed(1)
n <- 144
d <- as.data.frame(round(replicate(3, runif(n)), 2))
names(d) <- c("x", "z", "u")
d <- within(d, {
  f <- gl(2, 1, n, c("a", "b"))
  id <- gl(12, n / 12)
  score <- round(rnorm(n), 1)
  lat <- 160 * x - 80
  lon <- 360 * z - 180
  eta <- sin(5 * x) + z * u + rnorm(12, sd = 0.5)[id]
  y <- round(eta + rnorm(n, sd = 0.2 + z / 3), 2)
  count <- rnbinom(n, mu = exp(1 + eta), size = 5)
  event <- rbinom(n, 1, pnorm(sin(5 * x) + score / 2))
  rm(eta)
})
eliminated <- list(eliminate_from = 10, dense_up_to = 0)

fits <- list(
  single = fastgam(count ~ f + s(x, k = 5) + te(z, u, k = 3), nb(), d),
  joint = fastgam(list(y ~ s(x, bs = "cr", k = 5), ~z), gaulss(), d),
  levels = fastgam(y ~ s(x, bs = "ps", k = 6) + s(id, bs = "re"), data = d, control = eliminated),
  sphere = fastgam(y ~ s(lat, lon, bs = "sphere", k = 8), data = d),
  custom = fastgam(
    count ~ s(x, bs = "cr", k = 5),
    custom_family("counts", ~ y * eta - exp(eta), ~ exp(eta)),
    d
  ),
  slope = fastgam(list(event ~ s(x, bs = "cr", k = 4), ~1), marginal_slope(~score, 4, 3), d),
  shards = fastgam(count ~ f + s(x, bs = "cr", k = 5), poisson(), split(d, d$u > 0.5))
)

# Answers that are only arithmetic on the saved fit, so that no later method may change them.
questions <- alist(
  link = predict(fit, d[1:8, ], se.fit = TRUE),
  response = predict(fit, d[1:8, ], "response", se.fit = TRUE),
  terms = predict(fit, d[1:8, ], "terms"),
  matrix = predict(fit, d[1:2, ], "lpmatrix")[1:2, ],
  own = utils::head(predict(fit)),
  residuals = utils::head(residuals(fit)),
  covariance = base::diag(as.matrix(vcov(fit, unconditional = TRUE))),
  sandwich = base::diag(as.matrix(vcov(fit, sandwich = TRUE))),
  aic = AIC(fit),
  edf = summary(fit)$edf,
  printed = length(utils::capture.output(print(fit), print(summary(fit)))) > 0,
  plotted = length(plot(fit)),
  cubature = dim(cubature_covariance(fit, 15))
)

# A question that this release cannot answer for a fit is left out.
answers <- Map(
  function(fit, name) {
    found <- lapply(questions, function(question) {
      tryCatch(eval(question, list(fit = fit, d = d)), fastgam_error = function(e) {
        message(name, " has no ", deparse1(question), ": ", conditionMessage(e))
      })
    })
    Filter(Negate(is.null), found)
  },
  fits,
  names(fits)
)

release <- list(d = d, fits = fits, questions = questions, answers = answers)
bytes <- serialize(release, NULL)
for (folder in c(
  tempdir(),
  getwd(),
  R.home(),
  .libPaths(),
  tools::R_user_dir("fastgam", "cache")
)) {
  if (length(grepRaw(folder, bytes, fixed = TRUE)) > 0) stop("The fits hold the path ", folder)
}
file <- file.path(commandArgs(TRUE), paste0(utils::packageVersion("fastgam"), ".rds"))
saveRDS(release, file, compress = "xz")
message(file, ": ", round(file.size(file) / 1000), " kB")
