# Where a custom family's fit starts, and the checks that are made there.

# Returns the `guess` at each row's eta, and a constant `level` at which the deviance is finite.
start_custom <- function(engine, ones, response, session) {
  family <- response$family$object
  local <- response$sample %||% response
  level <- best_level_on_grid(engine, ones, local, session)
  if (!is.null(level) && is.null(family$derivatives)) {
    check_derivatives(local, level + (local$offset %||% 0), engine$device, session)
  }
  if (is.null(family$start)) {
    level <- best_constant(engine, ones, level)$level
  }
  if (!is.null(response$sample)) {
    over_parts(engine$pool, set_custom_guess, level)
    return(list(level = level))
  }
  list(level = level, guess = custom_guess(response, level))
}

custom_guess <- function(response, level) {
  family <- response$family$object
  if (is.null(family$start)) {
    return(rep_len(level + (response$offset %||% 0), length(response$y)))
  }
  guess <- as.double(explaining("family", "`start` failed", family$start(response$y)))
  if (!all(is.finite(guess))) {
    abort("family", "`start` is not finite at y = %g.", response$y[!is.finite(guess)][1])
  }
  guess
}

# Nothing is known of eta's range or units, so the grid spans many orders of magnitude.
best_level_on_grid <- function(engine, ones, response, session) {
  spread <- spread_positions(length(response$y), 200)
  y <- response$y[spread]
  grid <- unique(c(
    0,
    outer(c(-1, 1), 2^(-30:30)),
    stats::quantile(y, 0:10 / 10),
    range(response$y)
  ))
  deviances <- function(y, eta, weights) {
    rows <- detail_rows(session, response$family, y, eta, device = engine$device)
    ifelse(weights == 0, 0, ifelse(rows$status %/% 8 %% 2 == 1, Inf, weights * rows$deviance))
  }
  tried <- deviances(
    rep(y, length(grid)),
    rep(grid, each = length(y)) + (response$offset[spread] %||% 0),
    rep(response$prior[spread] %||% rep(1, length(y)), length(grid))
  )
  dim(tried) <- c(length(y), length(grid))
  ranked <- order(colSums(!is.finite(tried)), colSums(replace(tried, !is.finite(tried), 0)))
  for (level in grid[ranked[is.finite(colSums(tried))[ranked]]]) {
    if (is.finite(run_pass(engine, "newton", ones, cbind(level))$sums[1])) {
      return(level)
    }
  }
  every <- deviances(
    response$y,
    rep_len(grid[ranked[1]] + (response$offset %||% 0), length(response$y)),
    rep_len(response$prior %||% 1, length(response$y))
  )
  abort(
    "response",
    "The log-likelihood of the %s family is not finite where the response `%s` is %g.",
    response$family$object$family,
    response$name,
    response$y[!is.finite(every)][1]
  )
}

# Each derivative must be the slope of the one before. A kink may spoil a few points.
check_derivatives <- function(response, eta, device, session) {
  spread <- spread_positions(length(response$y), 100)
  eta <- rep_len(eta, length(response$y))[spread]
  unit <- ifelse(eta == 0, 1, abs(eta))
  eta <- eta + 0.4 * unit * sin(seq_along(eta))
  step <- 1e-4 * unit
  rows <- detail_rows(
    session,
    response$family,
    rep(response$y[spread], 3),
    c(eta - step, eta, eta + step),
    device = device
  )
  jets <- with(rows, cbind(-deviance / 2, grad_eta, -w_hessian, -w1, -w2))
  jets[rows$status %/% 8 %% 2 == 1, ] <- NA
  at <- lapply(0:2, function(k) jets[k * length(eta) + seq_along(eta), , drop = FALSE])
  usable <- !is.na(at[[1]][, 1] + at[[2]][, 1] + at[[3]][, 1])
  for (order in 1:4) {
    slope <- (at[[3]][, order] - at[[1]][, order]) / (2 * step)
    given <- vapply(at, function(jet) jet[, order + 1], eta)
    dim(given) <- c(length(eta), 3)
    # Truncation shows in the derivative's own second difference, and rounding in the value.
    allowed <- 1e-4 *
      abs(slope) +
      abs(given %*% c(1, -2, 1)) +
      1e-11 * (1 + abs(at[[2]][, order])) / step
    close <- abs(given[, 2] - slope) <= allowed
    wrong <- which(usable & (is.na(close) | !close))
    if (length(wrong) > 0.02 * sum(usable)) {
      abort(
        "family",
        "`d%d` in `code` is %g at y = %g and eta = %g, but finite differences give %g.",
        order,
        given[wrong[1], 2],
        response$y[spread][wrong[1]],
        eta[wrong[1]],
        slope[wrong[1]]
      )
    }
  }
}
