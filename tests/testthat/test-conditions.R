test_that("bad input gets a classed error that names the cause", {
  d <- simulate_data(200, poisson())
  refused <- function(class, message, ..., formula = y ~ f + s(x), family = poisson(), data = d) {
    expect_error(
      fastgam(formula, family, data, ...),
      message,
      class = paste0("fastgam_error_", class)
    )
  }
  spoil <- function(column, value) {
    d[[column]][7] <- value
    d
  }

  refused("response", "`y` ranges from -1 .* never negative", data = spoil("y", -1))
  refused("response", "`y` ranges from 0 .* positive", family = Gamma("log"))
  refused("response", "`y` .* between 0 and 1", family = binomial())
  refused("response", "`f` must be numeric, not factor", formula = f ~ s(x))
  refused(
    "response",
    "must be numeric, logical or a factor, not character",
    family = binomial(),
    data = spoil("y", "a")
  )
  refused("response", "is a matrix", formula = cbind(y, y) ~ s(x))
  refused("response", "negative counts", formula = cbind(y, 1 - y) ~ s(x), family = binomial())

  refused("data", "`x` has infinite values", data = spoil("x", Inf))
  refused("data", "'dose' not found", formula = y ~ s(dose))
  refused("data", "at least 2 complete rows", data = d[0, ])
  refused("data", "`f` has only one level", data = d[d$f == "a", ])
  refused(
    "data",
    "3 rows are not enough",
    formula = y ~ x + z,
    family = gaussian(),
    data = d[1:3, ]
  )
  refused("data", "all zero", weights = rep(0, 200))
  refused("missing", "missing values in `x`", data = spoil("x", NA), na.action = na.fail)
  refused("missing", "`x` has missing values", data = spoil("x", NA), na.action = na.pass)

  refused("formula", "no response", formula = ~ s(x))
  refused("formula", "must be a formula", formula = 1)
  refused("term", "`s\\(f\\)` needs `f` to be numeric", formula = y ~ s(f))
  refused("term", "knots", formula = y ~ s(x, bs = "cr"), knots = list(x = 0:4 / 4))
  refused(
    "term",
    "increasing",
    formula = y ~ s(x, bs = "cr", k = 3),
    knots = list(x = c(0, 1, 0.5))
  )
  for (bs in c("tp", "cr", "cc")) {
    refused("basis_size", "only 3 distinct values of `w`", formula = y ~ s(w, bs = bs))
  }
  refused("basis_size", "only 1 distinct", formula = y ~ s(x), data = transform(d, x = 1))
  refused("limit", "limit is 10000", formula = y ~ te(x, z, u, k = 1000))
  refused("limit", "`factor\\(x\\):factor\\(z\\)` alone", formula = y ~ factor(x):factor(z))

  refused("argument", "`weights` must not be negative", weights = rep(-1, 200))
  refused("argument", "`sp` has length 2, but the model has 1", sp = c(1, 1))
  refused("argument", "`method`", method = "RELM")
  refused("argument", "`gamma`", gamma = -1)
  refused("argument", "`scale`", scale = 2)
  refused("argument", "`threads`", threads = 0)
  refused("argument", "`device`", device = "gpu")
  refused("argument", "`knots` for `x`", knots = list(x = NA))
  refused("family", "not a family", family = "poison")

  refused("family", "has no function `variance`", family = `$<-`(poisson(), "variance", NULL))
  refused("family", "one `theta`", family = negbin(c(1, 2)))
  refused("response", "whole number from 1 to 4", family = ocat(R = 4))
  refused("response", "between 0 and 1", family = betar())
  refused("response", "zero or more", family = tw(), data = spoil("y", -1))
  refused("response", "positive", family = Tweedie(2))
  refused("response", "constant", family = scat(), data = transform(d, y = 1))
  refused("argument", "`scale`", family = nb(), scale = 2)
  refused("argument", "`method`", method = "NCV")
  refused("limit", "64 categories", family = ocat(R = 65))

  refused("unsupported", "Cox PH", family = mgcv::cox.ph())
  refused("unsupported", "`bs = \"cubic\"`", formula = y ~ s(x, bs = "cubic"))
  refused("unsupported", "argument `min.sp`", min.sp = 1)
  refused("unsupported", "argument `maxit`", control = list(maxit = 5))
})
