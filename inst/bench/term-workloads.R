# One Poisson model for each kind of term, in the form of workloads.R.

term_data <- function(n, variables) {
  d <- data.frame(
    x = runif(n),
    z = rbeta(n, 2, 3),
    u = runif(n, 0.5, 1.5),
    f = factor(sample(5, n, TRUE)),
    g = factor(sample(100, n, TRUE), 1:100)
  )
  eta <- d$u * sin(2 * pi * d$x + as.integer(d$f) / 3) * cos(3 * d$z) + sin(as.integer(d$g) / 8) / 3
  if ("level" %in% variables) {
    d$level <- matrix(rnorm(20 * n), n)
    d$at <- if ("lag" %in% variables) {
      matrix(runif(20 * n), n)
    } else {
      matrix(1:20 / 20, n, 20, byrow = TRUE)
    }
    d$lag <- d$at
    eta <- eta + rowSums(d$level * sin(5 * d$at)) / 8
  }
  d$y <- rpois(n, exp(eta))
  d
}

chain <- setNames(lapply(1:100, function(i) intersect(i + c(-1, 1), 1:100)), 1:100)

term_formulas <- c(
  lapply(
    setNames(nm = c("tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs", "ad", "ds", "gp")),
    function(bs) {
      eval(bquote(y ~ s(x, bs = .(bs)) + s(z, bs = .(bs))), globalenv())
    }
  ),
  tp2 = y ~ s(x, z),
  ds2 = y ~ s(x, z, bs = "ds"),
  gp2 = y ~ s(x, z, bs = "gp"),
  te = y ~ te(x, z),
  ti = y ~ s(x) + s(z) + ti(x, z),
  t2 = y ~ t2(x, z),
  nested = y ~ s(x) + te(x, z),
  by_factor = y ~ f + s(x, by = f),
  by_numeric = y ~ s(x, by = u),
  id = y ~ s(x, id = 1) + s(z, id = 1),
  re = y ~ s(x) + s(g, bs = "re"),
  fs = y ~ s(x, f, bs = "fs"),
  sz = y ~ s(x) + s(x, f, bs = "sz"),
  mrf = y ~ s(x) + s(g, bs = "mrf", xt = list(nb = chain)),
  signal = y ~ s(x) + s(at, by = level),
  summed = y ~ s(x) + s(lag, by = level),
  paraPen = y ~ g + s(x)
)

term_workloads <- Map(
  function(formula, name) {
    function(n = 2e5) {
      penalties <- if (name == "paraPen") list(g = list(diag(99)))
      list(
        formula = formula,
        family = poisson(),
        data = term_data(n, all.vars(formula)),
        paraPen = penalties
      )
    }
  },
  term_formulas,
  names(term_formulas)
)
