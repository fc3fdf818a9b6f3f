# Times custom families beside the built-in ones that they rewrite: each kind of pass, and the whole
# fit once the family is compiled.
#
#   Rscript custom.R [threads=2] [devices=cpu,cuda] [rows=1e6]
#
# Each figure is the custom family's least time in three, over the built-in family's.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(script), "settings.R"))
source(file.path(dirname(script), "workloads.R"))
library(fastgam)
inside <- asNamespace("fastgam")

cases <- list(
  poisson = list(
    family = poisson(),
    draw = function(eta) rpois(length(eta), exp(eta)),
    loglik = ~ y * eta - exp(eta),
    code = "const double mu = exp(eta); loglik = y * eta - mu; d1 = y - mu; d2 = d3 = d4 = -mu;"
  ),
  logit = list(
    family = binomial(),
    draw = function(eta) rbinom(length(eta), 1, plogis(eta)),
    loglik = ~ y * eta - log1p(exp(eta)),
    code = "const double t = exp(eta), mu = t / (1 + t), w = mu * (1 - mu);
      loglik = y * eta - log(1 + t); d1 = y - mu;
      d2 = -w; d3 = w * (2 * mu - 1); d4 = w * (6 * w - 1);"
  ),
  probit = list(
    family = binomial("probit"),
    draw = function(eta) rbinom(length(eta), 1, pnorm(eta)),
    loglik = ~ pnorm((2 * y - 1) * eta, log.p = TRUE),
    code = "const double sign = 2 * y - 1, x = sign * eta, p = erfc(-x * 0.7071067811865476) / 2;
      const double m = 0.3989422804014327 * exp(-x * x / 2) / p, w = m * (x + m);
      const double w1 = m * (1 - w) - w * (x + m);
      loglik = log(p); d1 = sign * m; d2 = -w; d3 = -sign * w1;
      d4 = 2 * w * (1 - w) + w1 * (x + 2 * m);"
  )
)

least_time <- function(work) {
  min(replicate(3, {
    started <- Sys.time()
    work()
    as.numeric(Sys.time() - started, units = "secs")
  }))
}

# The passes of the workload's own design, at coefficients of zero.
pass_times <- function(family, d, device) {
  inside$with_session(device, threads, fastgam_control(), function(session) {
    parsed <- inside$parse_formula(smooths(8), d)
    rows <- inside$model_rows(parsed, d, quote(fit()), na.fail, threads)
    response <- inside$read_response(rows, inside$describe_family(family))
    built <- inside$build_design(parsed, rows, response, list(select = FALSE), session)
    q <- sum(vapply(built$design$maps, nrow, 0))
    time <- function(mode, count, ...) {
      coef <- matrix(0.01, q, count)
      least_time(function() inside$run_pass(built$engine, mode, built$design$blocks, coef, ...))
    }
    c(
      newton = time("newton", 1, gram = TRUE),
      ladder = time("ladder", 2),
      adjoint = time("adjoint", 1, diag(q)),
      curvature = time("curvature", 3, diag(q), gram = TRUE),
      fitted = time("fitted", 1, diag(q), keep = 1:5)
    )
  })
}

set.seed(1)
d <- additive_frame(as.numeric(setting("rows", 1e6)), 8)
for (device in setting("devices", c("cpu", if (gpu_info()$available) "cuda"))) {
  for (name in names(cases)) {
    case <- cases[[name]]
    d$y <- case$draw(d$eta)
    families <- list(
      case$family,
      expression = custom_family(name, case$loglik, ~eta),
      code = custom_family(name, code = case$code, linkinv = ~eta)
    )
    times <- vapply(
      families,
      function(family) {
        fit <- function() fastgam(smooths(8), family, d, device = device, threads = threads)
        c(pass_times(family, d, device), fit = least_time(fit))
      },
      numeric(6)
    )
    cat(sprintf("\n%s on %s: the built-in fit takes %.3g s\n", name, device, times["fit", 1]))
    print(t(times[, -1] / times[, 1]), digits = 3)
  }
}
