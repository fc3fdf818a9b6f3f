# Where smooths share a variable, gam() drops the columns of the larger that the smaller already
# span. mgcv's gam.side() decides which, here on artificial rows with the real ones' moments.

# `terms` have smooths, a block and a map. Returns them with any such columns removed.
apply_side_conditions <- function(terms, parametric, rows, engine) {
  all <- unlist(lapply(terms, function(term) term$smooths), recursive = FALSE)
  if (
    !anyDuplicated(unlist(lapply(all, function(smooth) {
      paste(smooth$term, smooth$by, smooth$by.level)
    })))
  ) {
    return(terms)
  }
  involved <- vapply(terms, function(term) term$smooths[[1]]$side.constrain, NA)
  if (sum(involved) < 2) {
    return(terms)
  }
  smooths <- unlist(lapply(terms[involved], function(term) term$smooths), recursive = FALSE)
  maps <- unlist(lapply(terms[involved], term_maps, rows = rows), recursive = FALSE)
  moments <- column_moments(engine, lapply(terms[involved], function(term) term$block), maps)
  root <- gram_root(moments$covariance, 1e-12)
  # Newer versions of mgcv count a column as dependent only if the penalties agree.
  if (isTRUE(formals(mgcv::gam.side)$with.pen)) {
    root <- rbind(root, as_dense(lapply(smooths, penalty_rows, rows = rows)))
  }
  x <- rows_with_moments(moments$means, root, max(dim(root)) + 2)
  columns <- spans(vapply(smooths, function(smooth) smooth$df, 0))
  for (i in seq_along(smooths)) {
    smooths[[i]]$X <- x[, columns[[i]], drop = FALSE]
  }
  constant <- matrix(1, nrow(x), spans_constant(parametric, engine))
  smooths <- lapply(mgcv::gam.side(smooths, constant, with.pen = FALSE), without_rows)

  owners <- spans(vapply(terms[involved], function(term) length(term$smooths), 0))
  terms[involved] <- Map(
    function(term, own) replace(term, "smooths", list(smooths[own])),
    terms[involved],
    owners
  )
  terms
}

spans_constant <- function(parametric, engine) {
  if (0 %in% parametric$assign || ncol(parametric$map) == 0) {
    return(ncol(parametric$map) > 0)
  }
  root <- gram_root(run_pass(engine, "moments", parametric$blocks, gram = TRUE)$gram, 1e-11)
  sum(qr.resid(qr(root %*% parametric$map), root[, 1])^2) < 1e-12 * engine$n
}

# A root of the smooth's penalties, each scaled to the typical size of its model matrix's entries.
penalty_rows <- function(smooth, rows) {
  if (length(smooth[["S"]]) == 0) {
    return(matrix(0, 0, smooth$df))
  }
  n <- row_count(rows)
  # With a sample, a near tie may drop another column than gam()'s. That only shifts the criterion.
  some <- spread_rows(rows, if (n <= 1000) n else 300)
  active <- function(penalty) colSums(abs(penalty)) > 0
  size <- mean(abs(mgcv::PredictMat(smooth, some)[, active(smooth$S[[1]])]))^2 / n
  scaled <- lapply(smooth$S, function(penalty) {
    penalty / mean(abs(penalty[active(penalty), active(penalty)]))
  })
  gram_root(size * Reduce(`+`, scaled), 1e-13)
}
