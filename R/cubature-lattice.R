# Points that fill a cube evenly.

# In many dimensions a lattice's first point, with every term at its roughest, makes the terms seem
# to vary together. Shifting each axis breaks that up, and folding it makes the integrand periodic,
# as a lattice needs. Each axis still takes every value once.
fold_lattice <- function(points) {
  count <- nrow(points)
  if (ncol(points) < 4) {
    return(points)
  }
  shifts <- floor(count * ((seq_len(ncol(points)) * (sqrt(5) - 1) / 2) %% 1))
  doubled <- 2 * ((points + rep(shifts, each = count)) %% count)
  pmin(doubled, 2 * count - 1 - doubled)
}

# The points i (1, a, a^2, ...) mod `count`, for the best of up to 100 multipliers a.
korobov_lattice <- function(count, dimension) {
  i <- seq_len(count) - 1
  points <- function(a) {
    powers <- Reduce(
      function(power, j) (power * a) %% count,
      seq_len(dimension - 1),
      1,
      accumulate = TRUE
    )
    outer(i, unlist(powers)) %% count
  }
  if (dimension == 1) {
    return(points(1))
  }
  # A multiplier that shares a factor with `count` would repeat coordinates.
  candidates <- seq_len(count %/% 2)
  for (divisor in candidates[count %% candidates == 0][-1]) {
    candidates <- candidates[candidates %% divisor != 0]
  }
  candidates <- candidates[unique(round(seq(1, length(candidates), length.out = 100)))]
  x <- i / count
  terms <- log1p(2 * (x^2 - x + 1 / 6))
  costs <- vapply(candidates, function(a) sum(exp(rowSums(matrix(terms[points(a) + 1], count)))), 0)
  # Multipliers that give the same lattice differ by rounding alone.
  points(candidates[which(costs <= min(costs) * (1 + 1e-12))[1]])
}

next_prime <- function(n) {
  while (any(n %% 2:floor(sqrt(n)) == 0)) {
    n <- n + 1
  }
  n
}
