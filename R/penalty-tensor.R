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
  vectors <- kronecker_product(lapply(margins, function(margin) t(margin$vectors)))
  basis <- absorb_constraints(constrain(smooth, vectors), null)
  if (is.null(basis)) {
    return(NULL)
  }
  # `select = TRUE` adds a last penalty, on the null space.
  patterns <- cbind(patterns, if (length(smooth$S) > ncol(patterns)) null)
  basis$diagonals <- scale_patterns(patterns[basis$places, , drop = FALSE], smooth$S, basis$forward)
  if (!is.null(basis$diagonals)) basis[c("forward", "inverse", "diagonals")]
}

margin_spectrum <- function(i, smooth) {
  margin <- smooth$margin[[i]]
  penalty <- margin$S[[1]]
  if (i <= length(smooth[["XP"]]) && !is.null(smooth$XP[[i]])) {
    penalty <- crossprod(smooth$XP[[i]], penalty %*% smooth$XP[[i]])
  }
  spectrum <- eigen(penalty, symmetric = TRUE)
  spectrum$values <- spectrum$values * penalised_range(spectrum$values, margin$rank)
  spectrum
}

# `rows` are the eigenvectors times the constraints' null space. Each constraint takes one of the
# `null` vectors, which then moves with the others so as to meet it and changes no penalty. Returns
# NULL unless the null space can bear them all. `places` says which eigenvector each column is like.
absorb_constraints <- function(rows, null) {
  taken <- nrow(rows) - ncol(rows)
  if (taken == 0) {
    return(list(forward = transposed(rows), inverse = rows, places = seq_along(null)))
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
  pull <- block_on_right(moving / shares, list(inverse), transpose = TRUE)
  list(
    forward = transposed(inverse) + times(t(moving), pull),
    inverse = inverse,
    places = places
  )
}

# The multiples of `patterns` that the `penalties` are in the basis `forward`, or NULL if they are
# none. One product with each tells.
scale_patterns <- function(patterns, penalties, forward) {
  if (length(penalties) != ncol(patterns)) {
    return(NULL)
  }
  probe <- 2 + cos(seq_len(ncol(forward))^2)
  probed <- times(forward, probe)
  pulled <- vapply(penalties, times, probe, b = probed)
  found <- block_times(list(forward), pulled, transpose = TRUE) / probe
  diagonals <- patterns * rep(colSums(found * patterns) / colSums(patterns^2), each = nrow(found))
  if (isTRUE(all(colSums((found - diagonals)^2) < 1e-20 * colSums(diagonals^2)))) diagonals
}
