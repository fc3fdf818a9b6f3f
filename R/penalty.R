# Smoothing parameters, and the basis in which a smooth's penalties are all diagonal.

# Gives each smooth its place among the coefficients and the smoothing parameters, as gam() does.
# Returns the `smooths` and `sp`, named, with a negative entry for each one to be estimated.
index_smooths <- function(smooths, n_parametric, sp) {
  counts <- vapply(smooths, function(smooth) length(smooth$S), 0)
  names <- unlist(lapply(smooths, function(smooth) {
    count <- length(smooth$S)
    if (count == 1) {
      smooth$label
    } else {
      sprintf("%s%s", smooth$label, names(smooth$S) %||% seq_len(count))
    }
  }))
  sp <- stats::setNames(
    check_sp(sp %||% rep(-1, sum(counts)), sum(counts), "the model"),
    names %||% character()
  )
  own_sp <- spans(counts)
  last <- n_parametric
  for (i in seq_along(smooths)) {
    smooth <- smooths[[i]]
    smooth$first.para <- last + 1
    smooth$last.para <- last <- last + smooth$df
    if (counts[i] > 0) {
      if (!is.null(smooth[["sp"]])) {
        sp[own_sp[[i]]] <- check_sp(smooth$sp, counts[i], quoted(smooth$label))
      }
      smooth$sp <- sp[own_sp[[i]]]
      smooth[c("first.sp", "last.sp")] <- as.list(range(own_sp[[i]]))
    }
    smooths[[i]] <- smooth
  }
  list(smooths = smooths, sp = sp)
}

check_sp <- function(sp, count, owner) {
  if (!is.numeric(sp) || !all(is.finite(sp))) {
    abort("argument", "`sp` must be finite numbers; a negative one is estimated.")
  }
  if (length(sp) != count) {
    abort(
      "argument",
      "`sp` has length %d, but %s has %d smoothing parameters.",
      length(sp),
      owner,
      count
    )
  }
  as.double(sp)
}

# Returns `forward`, whose columns are the new basis, its `inverse`, and the `diagonals` of the
# penalties in it, a column for each. The null space stays orthonormal, so the change of basis
# cancels from log|H| - log|S|+.
diagonalise <- function(penalties, ranks, size, label) {
  if (length(penalties) == 0) {
    return(list(forward = diag(size), inverse = diag(size), diagonals = matrix(0, size, 0)))
  }
  norms <- vapply(penalties, norm, 0, type = "F")
  total <- eigen(Reduce(`+`, Map(`/`, penalties, norms)), symmetric = TRUE)
  rank <- min(sum(total$values > .Machine$double.eps^0.66 * total$values[1]), sum(ranks))
  range <- seq_len(rank)
  forward <- total$vectors
  inverse <- t(forward)
  diagonals <- matrix(0, size, length(penalties))
  if (length(penalties) == 1) {
    diagonals[range, ] <- norms * total$values[range]
    return(list(forward = forward, inverse = inverse, diagonals = diagonals))
  }

  # Whitened by their sum, penalties that can be diagonal together commute, and so share the
  # eigenvectors of any generic combination.
  root <- sqrt(total$values[range])
  whitening <- forward[, range, drop = FALSE] * rep(1 / root, each = size)
  whitened <- Map(
    function(penalty, norm) crossprod(whitening, penalty %*% whitening) / norm,
    penalties,
    norms
  )
  generic <- sqrt(seq_along(penalties) + pi) %% 1
  rotation <- eigen(Reduce(`+`, Map(`*`, whitened, generic)), symmetric = TRUE)$vectors
  for (j in seq_along(penalties)) {
    rotated <- whitened[[j]] %*% rotation
    values <- colSums(rotation * rotated)
    if (max(abs(rotated - rotation * rep(values, each = rank))) > 1e-4) {
      abort("unsupported", "The penalties of `%s` overlap in a way that is not supported.", label)
    }
    values[rank(-values, ties.method = "first") > ranks[j]] <- 0
    diagonals[range, j] <- norms[j] * pmax(values, 0)
  }
  forward[, range] <- whitening %*% rotation
  inverse[range, ] <- crossprod(rotation, root * inverse[range, , drop = FALSE])
  list(forward = forward, inverse = inverse, diagonals = diagonals)
}

# mgcv's first guess, which makes each penalty comparable with the data. Starting where gam()
# starts leads to the same optimum when there are several. `information` is the diagonal of X'WX.
initial_sp <- function(smooths, information) {
  total <- numeric(length(information))
  penalised <- logical(length(information))
  sp <- numeric()
  for (smooth in smooths) {
    own <- smooth$first.para:smooth$last.para
    for (penalty in smooth$S) {
      active <- abs(diag(penalty)) > .Machine$double.eps^0.8 * max(abs(penalty))
      guess <- max(mean(information[own][active]), 1e-10 * max(information[own]), 1e-100) /
        mean(diag(penalty)[active])
      total[own] <- total[own] + guess * diag(penalty)
      penalised[own] <- penalised[own] | active
      sp <- c(sp, guess)
    }
  }
  ratio <- (total / information)[penalised & information > 0 & total > 0]
  if (length(ratio) == 0) {
    return(sp)
  }
  # The largest power of ten that leaves the data at least 40% of the say.
  factors <- 10^(-20:20)
  shares <- vapply(factors, function(factor) mean(1 / (1 + factor * ratio)), 0)
  sp * factors[max(1, which(shares >= 0.4))]
}
