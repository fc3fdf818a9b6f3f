# Terms, families and awkward data, drawn from a seed. FASTGAM_RANDOM_MODELS sets how many.

term_choices <- list(
  c(
    "s(x)",
    "s(x, bs = 'cr', k = 14)",
    "s(x, m = 3)",
    "splines::ns(x, 4)",
    "s(x, bs = 'bs')",
    "s(x, bs = 'ts')",
    "s(x, bs = 'gp')",
    "s(x, bs = 'ds')",
    "f + s(x, by = f, k = 6)",
    "f + s(x, by = f, id = 1)",
    "s(x, pc = 0.5)",
    "s(x) + s(x, by = w)"
  ),
  c(
    "s(z, bs = 'ps') + s(u, k = 6)",
    "te(z, u, k = 4)",
    "s(z, u, k = 20)",
    "te(z, u, bs = c('tp', 'ps'))",
    "s(z) + s(u) + ti(z, u, k = 3)",
    "t2(z, u, k = 4)",
    "s(z, id = 2) + s(u, id = 2)",
    "s(z) + te(z, u, k = 4)"
  ),
  c(
    "s(v, bs = 'cc')",
    "s(v, bs = 'cp')",
    "f * v",
    "s(g, bs = 're')",
    "g + offset(o)",
    "s(v, f, bs = 'sz', k = 5)",
    "1"
  )
)

spoilers <- list(
  identity,
  function(d) transform(d, x = round(x, 2), z = round(30 * z) / 30),
  function(d) transform(d, z = 1e6 + 1e3 * z, u = 1e6 + 1e3 * u, v = 1e-4 * v),
  function(d) transform(d, u = exp(6 * u)),
  function(d) transform(d, x = replace(x, 1:9, NA), f = replace(f, 20, NA)),
  function(d) transform(d, f = factor(f, c("none", "c", "a", "b"))),
  function(d) d[order(d$x), ]
)

for (seed in seq_len(as.integer(Sys.getenv("FASTGAM_RANDOM_MODELS", "18")))) {
  test_on_devices(paste("random model", seed, "agrees with gam()"), {
    withr::local_seed(seed)
    family <- core_families[[1 + seed %% 6]]
    formula <- reformulate(vapply(term_choices, sample, "", size = 1), "y")
    skip_if_mgcv_lacks(formula)
    d <- sample(spoilers, 1)[[1]](simulate_data(sample(500:900, 1), family, seed))
    # Flat directions of the criterion let two converged fits differ by more than usual.
    expect_like_gam(fastgam(formula, family, d, weights = w), tolerance = 1e-3)
  })
}

for (seed in seq_len(as.integer(Sys.getenv("FASTGAM_RANDOM_MODELS", "12")))) {
  test_on_devices(paste("random family and method", seed, "agree with gam()"), {
    withr::local_seed(seed)
    make <- sample(other_families, 1)[[1]]
    method <- sample(c("REML", "ML", "GCV.Cp"), 1)
    formula <- reformulate(vapply(term_choices, sample, "", size = 1)[c(1, sample(2:3, 1))], "y")
    skip_if_mgcv_lacks(formula)
    d <- sample(spoilers, 1)[[1]](simulate_data(sample(500:900, 1), make(), seed))
    d$o <- d$o / 10
    expect_like_gam(fastgam(formula, make(), d, method = method), tolerance = 1e-3)
  })
}
