# Any other family, evaluated by its own R functions. A pass goes through the rows in chunks: the
# engine gives a chunk's linear predictors, R makes a table of its rows, and the engine finishes the
# pass from that. A description's `rows(y, eta, weights, theta)` returns the table's columns by
# name, and its `saturated(response, scale, theta)` the sums of the saturated pass.

# The fields of fg_row, in inst/kernels/families.h.
table_columns <- c(
  c("mu", "deviance", "score", "fisher", "w", "w1", "w2", "fisher1"),
  paste0(rep(c("deviance", "score", "w"), 2), rep(c("_a", "_b"), each = 3)),
  c("aa", "ab", "bb")
)

describe_tabulated <- function(family) {
  if (is_extended(family) && length(family$getTheta()) > 2) {
    abort("unsupported", "The %s family has more than two parameters.", family$family[1])
  }
  family_description(
    "tabulated",
    rows = function(y, eta, weights, theta, wanted) {
      family_rows(family, y, eta, weights, theta, wanted)
    },
    saturated = function(response, scale, theta) family_saturated(family, response, scale, theta)
  )
}

within_range <- function(family, eta) {
  passes <- function(test, x) is.null(test) || isTRUE(test(x))
  passes(family$valideta, eta) &&
    all(is.finite(mu <- family$linkinv(eta))) &&
    passes(family$validmu, mu)
}

# `wanted` is "deviance", "weights" or "theta", each of which includes those before it. Weights need
# not multiply an extended family's rows, so they go in and are divided out.
family_rows <- function(family, y, eta, weights, theta, wanted) {
  if (!within_range(family, eta[weights > 0])) {
    return(list(deviance = NaN))
  }
  weights[weights == 0] <- 1
  mu <- family$linkinv(eta)
  own <- if (is_extended(family)) list(theta)
  rows <- list(
    mu = mu,
    deviance = do.call(family$dev.resids, c(list(y, mu, weights), own)) / weights
  )
  if (wanted == "deviance") {
    return(rows)
  }

  # Five points give three derivatives. Where eta = 0 is an edge, they keep their distance from it.
  step <- 2e-3 * if (within_range(family, 0)) 1 + abs(eta) / 10 else abs(eta)
  points <- lapply(-2:2, function(k) first_order(family, y, eta + k * step, weights, theta))
  difference <- function(name, stencil, order) {
    Reduce(`+`, Map(function(point, k) k * point[[name]], points, stencil)) / step^order
  }
  slope <- c(1, -8, 0, 8, -1) / 12
  rows <- c(
    rows,
    points[[3]][c("score", "fisher")],
    list(
      w = -difference("score", slope, 1),
      w1 = -difference("score", c(-1, 16, -30, 16, -1) / 12, 2),
      w2 = -difference("score", c(-1, 2, 0, -2, 1) / 2, 3),
      fisher1 = difference("fisher", slope, 1)
    )
  )
  if (wanted == "theta") {
    rows <- c(
      rows,
      theta_rows(
        family$Dd(y, mu, theta, weights, 2),
        weights,
        points[[3]]$rate,
        difference("rate", slope, 1)
      )
    )
  }
  rows
}

first_order <- function(family, y, eta, weights, theta) {
  mu <- family$linkinv(eta)
  rate <- family$mu.eta(eta)
  if (!is_extended(family)) {
    pull <- rate / family$variance(mu)
    return(list(score = (y - mu) * pull, fisher = rate * pull))
  }
  found <- family$Dd(y, mu, theta, weights, 0)
  list(
    score = -found$Dmu * rate / (2 * weights),
    fisher = pmax(found$EDmu2, 0) * rate^2 / (2 * weights),
    rate = rate
  )
}

# From the deviance's derivatives in mu and theta, and the mean's two in eta.
theta_rows <- function(found, weights, rate, bend) {
  named <- function(x, names) {
    x <- as.matrix(x) / weights
    stats::setNames(matrix_columns(x), names[seq_len(ncol(x))])
  }
  c(
    named(found$Dth, c("deviance_a", "deviance_b")),
    named(-found$Dmuth * rate / 2, c("score_a", "score_b")),
    named((found$Dmu2th * rate^2 + found$Dmuth * bend) / 2, c("w_a", "w_b")),
    named(found$Dth2, c("aa", "ab", "bb"))
  )
}

# A family with no saturated likelihood is taken as a quasi-likelihood.
family_saturated <- function(family, response, scale, theta) {
  weights <- response$prior %||% rep(1, length(response$y))
  if (is_extended(family)) {
    found <- family$ls(response$y, weights, theta, scale)
    own <- seq_along(theta)
    last <- length(theta) + 1
    first <- c(found$lsth1, 0, 0, 0)
    second <- as_dense(list(matrix(as.double(found$lsth2), NROW(found$lsth2)), matrix(0, 3, 3)))
    in_theta <- rbind(first[own], second[own, last], diag(second)[own])
    return(c(found$ls, first[last], second[last, last], in_theta))
  }
  ls <- tryCatch(mgcv::fix.family.ls(family), error = function(e) {
    mgcv::fix.family.ls(stats::quasi())
  })$ls
  found <- ls(response$y, weights, response$totals, scale)
  c(found[1], scale * found[2], scale * (found[2] + scale * found[3]))
}

# Runs the family's own checks, and returns the `guess` at eta and binomial `totals` that they make.
initialise_tabulated <- function(family, response) {
  n <- length(response$y)
  scope <- list2env(
    list(
      y = response$y,
      weights = response$prior %||% rep(1, n),
      nobs = n,
      family = family,
      n = rep(1, n)
    ),
    parent = asNamespace("mgcv")
  )
  scope$start <- scope$etastart <- scope$mustart <- NULL
  explaining(
    "response",
    "The family refuses the response",
    suppressWarnings(eval(family$initialize, scope))
  )
  list(guess = family$linkfun(scope$mustart %||% response$y), totals = response$trials %||% scope$n)
}

# Returns the function that runs an engine's passes.
tabulating <- function(handle, n, response, chunk = 32768) {
  family <- response$family
  function(request) {
    theta <- c(request$theta %||% family$theta)
    if (request$mode %in% c("moments", "predict")) {
      return(.Call(ffi_pass, handle, request))
    }
    if (request$mode == "saturated") {
      sums <- family$saturated(response, request$scale, theta)
      return(list(sums = sums[seq_len(3 + 3 * request$in_theta * length(theta))]))
    }
    rows <- .Call(ffi_sample_rows, n, request$stride)
    guess <- request$table
    # Each chunk's result has sums for every level, which must not outweigh its rows.
    size <- max(chunk, 8 * NROW(request$coef))
    add_passes(lapply(seq(0, max(length(rows) - 1, 0), by = size), function(first) {
      places <- first + seq_len(min(size, length(rows) - first))
      request[c("first", "count")] <- list(first, length(places))
      request$table <- tabulate_chunk(handle, request, response, rows[places], guess[places], theta)
      .Call(ffi_pass, handle, request)
    }))
  }
}

tabulate_chunk <- function(handle, request, response, rows, guess, theta) {
  predictor <- function(k) {
    plain <- list(mode = "predict", coef = request$coef[, k, drop = FALSE], keep = 1L)
    .Call(ffi_pass, handle, c(plain, list(form = NULL, table = NULL), request))$outputs[[1]]
  }
  y <- response$y[rows]
  weights <- response$prior[rows] %||% rep(1, length(rows))
  evaluate <- function(eta, wanted) {
    explaining(
      "family",
      "The family's own function failed",
      suppressWarnings(response$family$rows(y, eta, weights, theta, wanted))
    )
  }
  eta <- guess %||% if (request$mode == "detail") response$offset[rows] else predictor(1)
  table <- matrix(0, length(rows), length(table_columns), dimnames = list(NULL, table_columns))
  if (request$mode == "ladder") {
    step <- predictor(2) - (response$offset[rows] %||% 0)
    for (k in 1:7) {
      table[, k] <- evaluate(eta + step / 2^(k - 1), "deviance")$deviance
    }
    return(table)
  }
  found <- evaluate(eta, if (request$in_theta) "theta" else "weights")
  for (name in names(found)) {
    table[, name] <- found[[name]]
  }
  if (request$mode == "start") {
    table[, 1] <- eta
    table[, "score"] <- table[, "score"] * !inherits(response$family$object, "custom_family")
  }
  table
}

# What the family's own functions say of a finished fit.
tabulated_summary <- function(family, response, rows, scale, intercept) {
  y <- response$y
  mu <- rows$fitted.values
  weights <- response$prior %||% rep(1, length(y))
  spread <- scale * sum(weights)
  if (!is_extended(family)) {
    aic <- if (is.function(family$aic)) family$aic(y, response$totals, mu, weights, spread)
    return(list(aic = aic %||% NA_real_))
  }
  offset <- response$offset %||% numeric(length(y))
  found <- if (is.function(family$postproc)) {
    family$postproc(family, y, weights, mu, rows$linear.predictors, offset, intercept)
  }
  c(found, list(aic = family$aic(y, mu, family$getTheta(), weights, spread)))
}

# The sum of V'(mu) (y - mu) / V(mu).
tabulated_skew <- function(family, response, mu) {
  step <- 1e-5 * pmax(abs(mu), 1e-100)
  rate <- (family$variance(mu + step) - family$variance(mu - step)) / (2 * step)
  sum((rate * (response$y - mu) / family$variance(mu))[(response$prior %||% 1) > 0])
}
