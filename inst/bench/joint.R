# Times models with several linear predictors.
#
#   Rscript joint.R [threads=2] [devices=cpu,cuda] [rows=195000] [peers=yes] [csv=FILE]
#
# The marginal-slope models have 14 and 12 coefficients in their two predictors, and the flexible
# one 10 and 8 more. They are timed beside a probit fit with the same smooths, and gaulss() on 1e5
# rows beside gam(). `csv` writes the marginal-slope data, for a peer outside R.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
library(fastgam)

report <- function(label, work, repeats = 3) {
  times <- numeric(repeats)
  for (i in seq_len(repeats)) {
    times[i] <- system.time(fit <- work())[["elapsed"]]
  }
  cat(sprintf(
    "%-28s %7.3f s, REML %.3f, %d passes\n",
    label,
    median(times),
    fit$gcv.ubre,
    fit$iter
  ))
}

set.seed(1)
n <- as.numeric(setting("rows", 195000))
d <- data.frame(age = runif(n), pc1 = rbeta(n, 3, 3), prs = rnorm(n))
slope <- 0.5 + 0.3 * sin(5 * d$pc1)
score <- d$prs + 0.15 * sin(1.5 * d$prs)
d$y <- rbinom(n, 1, pnorm((0.7 * sin(2 * pi * d$age) - 1) * sqrt(1 + slope^2) + slope * score))
if (!is.null(setting("csv", NULL))) {
  write.csv(d, setting("csv"), row.names = FALSE)
}
formulas <- list(y ~ s(age, k = 14), ~ s(pc1, k = 12))

spread <- additive_frame(1e5, 4)
spread$y <- rnorm(1e5, spread$eta, exp(wiggle(spread$x1, 2) / 2 + wiggle(spread$x2, 3) / 2))
location_scale <- list(smooths(4), ~ s(x1) + s(x2))

for (device in setting("devices", c("cpu", if (gpu_info()$available) "cuda"))) {
  time <- function(label, formula, family, data = d) {
    report(paste(label, "on", device), function() {
      fastgam(formula, family, data, device = device, threads = threads)
    })
  }
  time("probit", y ~ prs + s(age, k = 14) + s(pc1, k = 12), binomial("probit"))
  time("rigid", formulas, marginal_slope(~prs))
  time("flexible", formulas, marginal_slope(~prs, warp = 10, deviation = 8))
  time("gaulss", location_scale, gaulss(), spread)
}
if (setting("peers", "yes") == "yes") {
  report("gaulss by gam()", function() mgcv::gam(location_scale, gaulss(), spread), 1)
}
