# The penalties of a tensor product are diagonal in the product of its margins' eigenvectors, so
# no matrix of the whole term's size need be decomposed.

# As diagonalise(), or NULL for a `smooth` whose penalties or constraints break the pattern.
diagonalise_tensor <- function(smooth) {
  margins <- lapply(seq_along(smooth$margin), margin_spectrum, smooth = smooth)
  sizes <- vapply(margins, function(margin) length(margin$values), 0)
  if (!is.null(smooth[["udrop"]]) || prod(sizes) < smooth$df) {
    return(NULL)
  }
  patterns <- vapply(
    which(!smooth$fx),
    function(i) rep_len(rep(margins[[i]]$values, each = prod(sizes[-seq_len(i)])), prod(sizes)),
    numeric(prod(sizes))
  )
  null <- rowSums(patterns) == 0
  # `select = TRUE` adds a last penalty, on the null space.
  patterns <- cbind(patterns, if (length(smooth$S) > ncol(patterns)) null)
  # As in diagonalise_together(), the penalties' sum is whitened.
  total <- drop(patterns %*% (1 / sqrt(colSums(patterns^2))))
  total[total == 0] <- 1
  vectors <- kronecker_product(lapply(margins, function(margin) t(margin$vectors)))
  basis <- absorb_constraints(constrain(smooth, vectors), null, sqrt(total))
  if (is.null(basis)) {
    return(NULL)
  }
  patterns <- patterns[basis$places, , drop = FALSE]
  total <- total[basis$places]
  diagonals <- scale_patterns(patterns, smooth$S, basis$forward, sqrt(total))
  if (!is.null(diagonals)) c(basis[c("forward", "inverse")], list(diagonals = diagonals / total))
}

# NULL if rounding hides the rank.
margin_spectrum <- function(i, smooth) {
  margin <- smooth$margin[[i]]
  penalty <- margin$S[[1]]
  if (i <= length(smooth[["XP"]]) && !is.null(smooth$XP[[i]])) {
    penalty <- crossprod(smooth$XP[[i]], penalty %*% smooth$XP[[i]])
  }
  spectrum <- eigen(penalty, symmetric = TRUE)
  range <- penalised_range(spectrum$values, margin$rank)
  if (sum(range) == margin$rank) list(values = spectrum$values * range, vectors = spectrum$vectors)
}

# `rows` are the eigenvectors times the constraints' null space. Each constraint takes one of the
# `null` vectors, which then moves with the others so as to meet it and changes no penalty. Returns
# NULL unless the null space can bear them all. `places` says which eigenvector each column is like,
# and the column is divided by that one's `root`.
absorb_constraints <- function(rows, null, root) {
  taken <- nrow(rows) - ncol(rows)
  if (taken == 0) {
    return(list(forward = transposed(rows / root), inverse = rows * root, places = seq_along(null)))
  }
  if (taken > sum(null)) {
    return(NULL)
  }
  free <- rows[null, , drop = FALSE]
  parts <- eigen(tcrossprod(free), symmetric = TRUE)
  bound <- seq_len(sum(null)) > sum(null) - taken
  # The squared cosines between the constraints and the null space.
  shares <- 1 - parts$values[bound]
  if (min(shares) < 1e-4) {
    return(NULL)
  }
  free <- crossprod(parts$vectors, free)
  places <- seq_along(null)[-which(null)[bound]]
  inverse <- rows[places, , drop = FALSE]
  inverse[null[places], ] <- free[!bound, ]
  moving <- free[bound, , drop = FALSE]
  forward <- transposed(inverse / root[places])
  list(
    forward = forward + times(t(moving), times(moving / shares, forward)),
    inverse = inverse * root[places],
    places = places
  )
}

# The multiples of `patterns` that the `penalties` are in the basis `forward` with its columns
# times `root`, or NULL if they are none. One product with each tells.
scale_patterns <- function(patterns, penalties, forward, root) {
  if (length(penalties) != ncol(patterns)) {
    return(NULL)
  }
  probe <- 2 + cos(seq_len(ncol(forward))^2)
  probed <- times(forward, root * probe)
  pulled <- vapply(penalties, times, probe, b = probed)
  found <- block_times(list(forward), pulled, transpose = TRUE) * (root / probe)
  diagonals <- patterns * rep(colSums(found * patterns) / colSums(patterns^2), each = nrow(found))
  if (isTRUE(all(colSums((found - diagonals)^2) < 1e-20 * colSums(diagonals^2)))) diagonals
}
