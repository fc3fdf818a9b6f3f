as_right_hand_sides <- function(b, name, rows) {
  if (is.data.frame(b) || inherits(b, "Matrix")) {
    b <- as.matrix(b)
  } else if (inherits(b, "sparseVector")) {
    b <- as.vector(b)
  }
  if (!(is.numeric(b) || is.logical(b)) || length(dim(b)) > 2) {
    abort("argument", "`%s` must be a numeric vector or matrix.", name)
  }
  if (NROW(b) != rows) {
    unit <- if (is.matrix(b)) "rows" else "values"
    abort("argument", "`%s` has %.0f %s, but the matrix has %d rows.", name, NROW(b), unit, rows)
  }
  if (is.object(b) || length(dim(b)) == 1) {
    b <- if (is.matrix(b)) array(as.double(b), dim(b), dimnames(b)) else as.double(b)
  }
  if (!is.double(b)) {
    storage.mode(b) <- "double"
  }
  b
}

solve_augmented <- function(factors, y, names, device, threads) {
  padded <- rbind(as.matrix(y), matrix(0, nrow(factors$qr@V) - NROW(y), NCOL(y)))
  lengths <- sqrt(Matrix::colSums(factors$qr@R^2))
  scale <- (lengths / factors$norms)[order(factors$order)]
  x <- scale * as.matrix(Matrix::qr.coef(factors$qr, padded))
  dimnames(x) <- list(names, colnames(y))
  if (is.matrix(y)) x else x[, 1]
}
