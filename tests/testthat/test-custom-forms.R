for (name in names(core_families)) {
  test_on_devices(paste("the", name, "family can be written in both forms"), {
    d <- simulate_data(600, core_families[[name]])
    fit <- function(family) {
      coef(fastgam(
        y ~ f + s(x) + s(z) + offset(o),
        family,
        d,
        weights = w,
        sp = c(0.1, 2),
        scale = 1,
        control = list(tolerance = 1e-9)
      ))
    }
    built_in <- fit(core_families[[name]])
    expect_lt(max(abs(fit(written_families[[name]]) - built_in)), 1e-8)
    expect_lt(max(abs(fit(coded_families[[name]]) - built_in)), 1e-8)
  })
}
