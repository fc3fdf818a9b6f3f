# The basis in which a term's penalties are diagonal.

# Returns `forward`, whose columns are the new basis, its `inverse`, and the `diagonals` of the
# penalties in it, a column for each. If they cannot all be diagonal, `couplings` has the rest of
# each, over the penalised columns. The null space stays orthonormal, so the change of basis
# cancels from log|H| - log|S|+.
diagonalise <- function(penalties, ranks, size) {
  if (all(vapply(penalties, is_diagonal, NA))) {
    diagonals <- matrix(vapply(penalties, diag, numeric(size)), size)
    return(list(forward = diag(size), inverse = diag(size), diagonals = pmax(diagonals, 0)))
  }
  if (length(penalties) > 1) {
    return(diagonalise_together(penalties, ranks, size))
  }
  parts <- eigen(penalties[[1]], symmetric = TRUE)
  list(
    forward = parts$vectors,
    inverse = transposed(parts$vectors),
    diagonals = cbind(parts$values * penalised_range(parts$values, ranks))
  )
}

is_diagonal <- function(x) all(x[-1, 1] == 0) && sum(x != 0) == sum(diag(x) != 0)

# Which of the decreasing eigenvalues of a penalty count.
penalised_range <- function(values, rank) {
  values > .Machine$double.eps^0.66 * values[1] & seq_along(values) <= rank
}

diagonalise_together <- function(penalties, ranks, size) {
  norms <- vapply(penalties, norm, 0, type = "F")
  total <- eigen(Reduce(`+`, Map(`/`, penalties, norms)), symmetric = TRUE)
  range <- which(penalised_range(total$values, sum(ranks)))
  basis <- list(
    forward = total$vectors,
    inverse = transposed(total$vectors),
    diagonals = matrix(0, size, length(penalties))
  )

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

diagonalise_term <- function(term) {
  size <- term$last.para - term$first.para + 1
  # Below this size the whole term is as quickly done.
  basis <- if (size > 50 && inherits(term, "tensor.smooth")) diagonalise_tensor(term)
  basis <- basis %||% diagonalise(term$S, term$rank, size)
  rests <- basis[["couplings"]] %||% vector("list", length(term$S))
  basis$couplings <- lapply(rests, function(rest) list(at = seq_len(NROW(rest)), rest = rest))
  basis
}

# The basis of the columns `at` of the model, given the penalised `terms` that lie among them.
diagonalise_columns <- function(at, terms) {
  terms <- terms[first_columns(terms) %in% at]
  parts <- lapply(terms, diagonalise_term)
  if (length(parts) == 1 && nrow(parts[[1]]$forward) == length(at)) {
    return(parts[[1]])
  }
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
    basis$couplings <- c(basis$couplings, move_couplings(parts[[i]]$couplings, own))
  }
  basis
}

# Renumbers the columns that couplings reach.
move_couplings <- function(couplings, places) {
  lapply(couplings, function(coupling) list(at = places[coupling$at], rest = coupling$rest))
}

# The penalties of all the `bases`, in the form that src/core/model.h describes.
collect_penalties <- function(bases) {
  diagonals <- lapply(bases, function(basis) basis$diagonals)
  couplings <- lapply(bases, function(basis) basis$couplings)
  couplings <- unlist(Map(move_couplings, couplings, row_spans(diagonals)), recursive = FALSE)
  coupled <- as.integer(unique(unlist(lapply(couplings, function(coupling) coupling$at))))
  rests <- array(0, c(length(coupled), length(coupled), length(couplings)))
  for (j in seq_along(couplings)) {
    own <- match(couplings[[j]]$at, coupled)
    if (length(own) > 0) rests[own, own, j] <- couplings[[j]]$rest
  }
  list(penalties = as_dense(diagonals), coupled = coupled - 1L, couplings = rests)
}

# The sum of sp_j S_j in the working basis, with a `ridge` on its diagonal.
penalty_matrix <- function(model, sp, ridge = 0) {
  penalty <- diag(drop(model$penalties %*% sp) + ridge, nrow(model$penalties))
  own <- model$coupled + 1
  if (length(own) > 0) {
    penalty[own, own] <- penalty[own, own] + c(matrix(model$couplings, ncol = length(sp)) %*% sp)
  }
  penalty
}
