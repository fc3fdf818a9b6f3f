# Where the nodes go: a lattice, mapped through a tempered profile of the posterior along each log
# smoothing parameter. docs/cubature.md has the formulas.

# An exponential prior on the standard deviation exp(-rho / 2), with its mean at rho = `floor`.
log_prior <- function(rho, floor) -rho / 2 - exp((floor - rho) / 2)

# The proposal: for each smoothing parameter a `grid`, the `log_density` on it and the prior's
# `floor`.
profile_posterior <- function(frozen) {
  model <- frozen$model
  axes <- lapply(seq_along(frozen$rho), penalty_axis, model = model)
  # Where the penalty and the data have equal say. A term may have no data at all.
  information <- pmax(diag(frozen$gram), 1e-100)
  balance <- vapply(axes, function(axis) log(sum(information[axis$at]) / axis$trace), 0)
  floors <- pmin(frozen$rho, balance) - 6
  rho <- pmin(frozen$rho, balance + 5)
  profiles <- list()
  for (j in rep(seq_along(rho), if (length(rho) > 1) 3 else 1)) {
    profile <- tabulate_profile(axis_posterior(frozen, rho, j, axes[[j]], floors[j]), rho[j])
    rho[j] <- stats::weighted.mean(profile$grid, exp(profile$log_density))
    profiles[[j]] <- c(profile, floor = floors[j])
  }
  profiles
}

# The columns `at` that smoothing parameter j penalises, and a `root` Q of its penalty QQ' there.
penalty_axis <- function(j, model) {
  own <- as.double(model$owner == j - 1)
  diagonal <- drop(model$penalties %*% own)
  at <- which(diagonal > 0)
  coupled <- any(at %in% (model$coupled + 1))
  root <- if (coupled) {
    parts <- eigen(penalty_matrix(model, own)[at, at, drop = FALSE], symmetric = TRUE)
    kept <- parts$values > 1e-11 * parts$values[1]
    parts$vectors[, kept, drop = FALSE] * rep(sqrt(parts$values[kept]), each = length(at))
  } else {
    diag(sqrt(diagonal[at]), length(at))
  }
  list(at = at, trace = sum(diagonal), coupled = coupled, root = root)
}

# The frozen log posterior as a function of rho[j] alone, from one factorisation at `rho`.
axis_posterior <- function(frozen, rho, j, axis, floor) {
  sp <- node_sp(frozen$model, rbind(rho))
  penalty <- penalty_matrix(frozen$model, sp)
  root <- matrix(0, nrow(penalty), ncol(axis$root))
  root[axis$at, ] <- axis$root
  whitened <- function(matrix, x) {
    factor <- cholesky(matrix, "The fit's information matrix is singular")
    backsolve(factor, x, transpose = TRUE)
  }
  pull <- frozen$score + frozen$hessian %*% frozen$beta
  found <- whitened(frozen$hessian + penalty, cbind(pull, root))
  spectrum <- eigen(crossprod(found[, -1, drop = FALSE]), symmetric = TRUE)
  squares <- drop(crossprod(spectrum$vectors, crossprod(found[, -1, drop = FALSE], found[, 1])))^2
  shares <- if (axis$coupled) {
    own <- diag(penalty) > 0
    eigen(crossprod(whitened(penalty[own, own], root[own, , drop = FALSE])), TRUE, TRUE)$values
  } else {
    diag(axis$root)^2 / diag(penalty)[axis$at]
  }
  function(grid) {
    # 1 + (new - old) m, without its cancellation.
    factors <- function(m) pmax(1 - exp(rho[j]) * m, 0) + outer(pmax(m, 0), exp(grid))
    changes <- factors(spectrum$values)
    misfit <- (exp(grid) - exp(rho[j])) * colSums(squares / changes) / frozen$scale
    log_prior(grid, floor) - (misfit + colSums(log(changes)) - colSums(log(factors(shares)))) / 2
  }
}

# A coarse grid finds where the mass is, and a fine one covers that.
tabulate_profile <- function(log_posterior, centre) {
  evaluate <- function(grid) {
    values <- log_posterior(grid)
    values[!is.finite(values)] <- -Inf
    pmax(values - max(values), -200)
  }
  coarse <- centre + seq(-25, 25, 0.5)
  ends <- range(coarse[evaluate(coarse) > -40]) + c(-0.5, 0.5)
  grid <- seq(ends[1], ends[2], length.out = 257)
  list(grid = grid, log_density = evaluate(grid))
}

# The quantiles `rho` of a profile raised to a `power`, with their `log_ratio` of prior to density.
# The log density is taken as linear between grid points.
profile_quantiles <- function(profile, probabilities, power) {
  left <- power * utils::head(profile$log_density, -1)
  rise <- power * diff(profile$log_density)
  rise[abs(rise) < 1e-10] <- 1e-10
  masses <- exp(left) * expm1(rise) / rise
  below <- c(0, cumsum(masses))
  wanted <- probabilities * sum(masses)
  cell <- findInterval(wanted, below)
  gain <- log1p((wanted - below[cell]) / masses[cell] * expm1(rise[cell]))
  rho <- profile$grid[cell] + diff(profile$grid)[cell] * gain / rise[cell]
  list(rho = rho, log_ratio = log_prior(rho, profile$floor) - left[cell] - gain)
}

# Every term at its roughest, and every term at its smoothest.
extreme_nodes <- function(proposal) {
  vapply(proposal, function(profile) profile_quantiles(profile, c(0.05, 0.95), 0.7)$rho, numeric(2))
}

lattice_rule <- function(proposal, count) {
  points <- (fold_lattice(korobov_lattice(count, length(proposal))) + 0.5) / count
  # Tempering widens the proposal, to reach rough fits of little weight and much variance.
  # Each axis pays for it in effective sample size, so many axes get less.
  power <- 1 - min(0.6, 1.5 / length(proposal))
  axes <- Map(profile_quantiles, proposal, matrix_columns(points), power)
  list(
    nodes = vapply(axes, function(axis) axis$rho, numeric(count)),
    log_ratios = add_up(pluck(axes, "log_ratio"))
  )
}
