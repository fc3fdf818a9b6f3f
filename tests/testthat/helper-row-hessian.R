# Blocks of rank one, less `shift` times the identity.
random_rows <- function(n, widths, r, shift = 0, seed = 1) {
  withr::local_seed(seed)
  roots <- matrix(rnorm(r * n), r)
  blocks <- roots[rep(seq_len(r), r), ] * roots[rep(seq_len(r), each = r), ] - c(diag(shift, r))
  list(
    designs = lapply(widths, function(width) matrix(rnorm(n * width), n, width)),
    blocks = array(blocks, c(r, r, n))
  )
}

# The definition, one row at a time.
hessian_by_rows <- function(designs, blocks) {
  r <- nrow(blocks)
  own <- rep(list(matrix(1)), r - length(designs))
  p <- sum(vapply(c(designs, own), ncol, 0))
  coordinate <- rep(seq_len(r), vapply(c(designs, own), ncol, 0))
  total <- matrix(0, p, p)
  for (i in seq_len(dim(blocks)[3])) {
    map <- matrix(0, r, p)
    map[cbind(coordinate, seq_len(p))] <- unlist(c(lapply(designs, function(x) x[i, ]), own))
    total <- total + crossprod(map, matrix(blocks[(i - 1) * r^2 + seq_len(r^2)], r) %*% map)
  }
  total
}

# Other files count the device's allocations, so this one's must not wait for the collector.
collect_after_file <- function(env = parent.frame()) withr::defer(gc(), env)
