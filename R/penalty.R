# The basis in which a term's penalties are diagonal.

# Returns `forward`, whose columns are the new basis, its `inverse`, and the `diagonals` of the
# penalties in it, a column for each. If they cannot all be diagonal, `couplings` has the rest of
# each, over the penalised columns. The null space stays orthonormal, so the change of basis
# cancels from log|H| - log|S|+.
diagonalise <- function(penalties, ranks, size) {
  is_diagonal <- function(penalty) sum(penalty != 0) == sum(diag(penalty) != 0)
  if (all(vapply(penalties, is_diagonal, NA))) {
    diagonals <- matrix(vapply(penalties, diag, numeric(size)), size)
    return(list(forward = diag(size), inverse = diag(size), diagonals = pmax(diagonals, 0)))
  }
  norms <- vapply(penalties, norm, 0, type = "F")
  total <- eigen(Reduce(`+`, Map(`/`, penalties, norms)), symmetric = TRUE)
  range <- seq_len(min(sum(total$values > .Machine$double.eps^0.66 * total$values[1]), sum(ranks)))
  basis <- list(
    forward = total$vectors,
    inverse = t(total$vectors),
    diagonals = matrix(0, size, length(penalties))
  )
  if (length(penalties) == 1) {
    basis$diagonals[range, ] <- norms * total$values[range]
    return(basis)
  }

  # Whitened by their sum, penalties that can be diagonal together commute, and so share the
  # eigenvectors of any generic combination.
  root <- sqrt(total$values[range])
  whitening <- basis$forward[, range, drop = FALSE] * rep(1 / root, each = size)
  whitened <- Map(
    function(penalty, norm) block_sandwich(list(whitening), penalty / norm, transpose = TRUE),
    penalties,
    norms
  )
  generic <- sqrt(seq_along(penalties) + pi) %% 1
  rotation <- eigen(Reduce(`+`, Map(`*`, whitened, generic)), symmetric = TRUE)$vectors
  basis$forward[, range] <- times(whitening, rotation)
  basis$inverse[range, ] <- block_times(
    list(rotation),
    root * basis$inverse[range, , drop = FALSE],
    transpose = TRUE
  )
  rotated <- lapply(whitened, block_sandwich, blocks = list(rotation), transpose = TRUE)
  rests <- lapply(rotated, `diag<-`, 0)
  coupled <- max(vapply(rests, norm, 0, type = "M")) > 1e-6
  if (coupled) {
    basis$couplings <- Map(`*`, rests, norms)
  }
  for (j in seq_along(penalties)) {
    values <- diag(rotated[[j]])
    if (!coupled) {
      values[rank(-values, ties.method = "first") > ranks[j]] <- 0
    }
    basis$diagonals[range, j] <- norms[j] * pmax(values, 0)
  }
  basis
}

# The basis of the columns `at` of the model, given the penalised `terms` that lie among them.
diagonalise_columns <- function(at, terms) {
  terms <- Filter(function(term) term$first.para %in% at, terms)
  parts <- lapply(terms, function(term) {
    diagonalise(term$S, term$rank, term$last.para - term$first.para + 1)
  })
  counts <- spans(vapply(terms, function(term) length(term$S), 0))
  size <- length(at)
  basis <- list(
    forward = diag(size),
    inverse = diag(size),
    diagonals = matrix(0, size, sum(lengths(counts)))
  )
  for (i in seq_along(terms)) {
    own <- match(terms[[i]]$first.para:terms[[i]]$last.para, at)
    basis$forward[own, own] <- parts[[i]]$forward
    basis$inverse[own, own] <- parts[[i]]$inverse
    basis$diagonals[own, counts[[i]]] <- parts[[i]]$diagonals
    couplings <- parts[[i]]$couplings %||% rep(list(NULL), length(counts[[i]]))
    basis$couplings <- c(
      basis$couplings,
      lapply(couplings, function(rest) list(at = own[seq_len(NROW(rest))], rest = rest))
    )
  }
  basis
}

# The penalties of all the `bases`, in the form that src/core/model.h describes.
collect_penalties <- function(bases) {
  diagonals <- lapply(bases, function(basis) basis$diagonals)
  couplings <- unlist(
    Map(
      function(basis, at) {
        lapply(basis$couplings, function(coupling) replace(coupling, "at", list(at[coupling$at])))
      },
      bases,
      row_spans(diagonals)
    ),
    recursive = FALSE
  )
  coupled <- as.integer(unique(unlist(lapply(couplings, function(coupling) coupling$at))))
  rests <- array(0, c(length(coupled), length(coupled), length(couplings)))
  for (j in seq_along(couplings)) {
    own <- match(couplings[[j]]$at, coupled)
    if (length(own) > 0) rests[own, own, j] <- couplings[[j]]$rest
  }
  list(penalties = as_dense(diagonals), coupled = coupled - 1L, couplings = rests)
}

# The sum of sp_j S_j in the working basis.
penalty_matrix <- function(model, sp) {
  penalty <- diag(drop(model$penalties %*% sp), nrow(model$penalties))
  own <- model$coupled + 1
  penalty[own, own] <- penalty[own, own] + c(matrix(model$couplings, ncol = length(sp)) %*% sp)
  penalty
}
