#' Solve sparse least squares problems, many at a time
#'
#' `sparse_qr()` prepares the QR factors of a sparse matrix once, on the CPU or the GPU. `solve()`
#' and `qr.coef()` then give the `x` that minimises the length of `A x - b`, for each column of `b`.
#'
#' Matrix computes the factors, in double precision. fastgam packs the Householder reflectors into
#' small dense panels, and orders those and the rows of the triangle into levels of independent
#' work. On one device a result repeats bit for bit, at any number of threads.
#'
#' A matrix is refused as rank deficient if its columns, scaled to unit length, come within
#' `nrow(A)` rounding errors of being dependent. Single precision halves the memory, has a relative
#' error of about `1e-7` times the condition number of those scaled columns, and is refused if they
#' come within `1e-5` of being dependent.
#'
#' The reflectors can have far more nonzeros than `A`: 12 million for the smoother of a 120 by 120
#' image, growing with the cube of its side. A matrix that would need over about a billion is
#' refused.
#'
#' The object can be saved with [saveRDS()] or sent to another process, and uploads its factors
#' again when it is first used there. The GPU's copy is freed when R collects the object.
#'
#' @param A A sparse matrix of full column rank, with at least as many rows as columns, or the
#'   result of `Matrix::qr()` on one. A dense matrix is converted.
#' @param precision Of the stored factors and of the solves. Results are always R's doubles.
#' @param device `"cpu"`, `"cuda"`, or `"auto"` for whichever should be faster for each solve.
#'   `solve()` defaults to the choice made in `sparse_qr()`.
#' @param threads The number of CPU threads; by default, OpenMP's. `solve()` defaults to the choice
#'   made in `sparse_qr()`.
#' @param a,qr The result of `sparse_qr()`.
#' @param b,y A vector with a value for each row of `A`, or a matrix of such columns.
#' @param ... Any other argument is an error.
#' @return `sparse_qr()` returns an object of class `fastgam_sparse_qr`, which has `print()` and
#'   `dim()` methods. `solve()` and `qr.coef()` return a vector for a vector, and otherwise a base
#'   matrix with a row for each column of `A`.
#' @examples
#' # Smooth a stack of noisy images by penalising the differences between neighbouring pixels.
#' side <- 40
#' pixels <- side^2
#' identity <- Matrix::Diagonal(side)
#' steps <- identity[-1, ] - identity[-side, ]
#' roughness <- rbind(Matrix::kronecker(identity, steps), Matrix::kronecker(steps, identity))
#' f <- sparse_qr(rbind(Matrix::Diagonal(pixels), 2 * roughness))
#' f
#'
#' # Each column is an image of a moving wave.
#' wave <- function(time) outer(sin(1:side / 6 + time), cos(1:side / 8))
#' truth <- sapply(seq(0, 3, length.out = 50), wave)
#' noisy <- truth + rnorm(length(truth), sd = 0.5)
#' smooth <- solve(f, rbind(noisy, matrix(0, nrow(roughness), 50)))
#' c(before = sd(noisy - truth), after = sd(smooth - truth))
#' image(matrix(smooth[, 1], side))
#' @export
sparse_qr <- function(
  A, # nolint: object_name_linter.
  precision = c("double", "single"),
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads")
) {
  precision <- check_choice(precision, "precision", c("double", "single"))
  settings <- sparse_settings(device, threads)
  if (inherits(A, "sparseQR")) {
    explaining(
      "argument",
      "`A` is not a valid factorisation",
      methods::validObject(A, complete = TRUE)
    )
    shape <- check_tall(A@Dim)
    factors <- read_sparse_factors(A)
    names <- factorised_names(A, factors$order)
  } else {
    a <- as_general_sparse(A, "A")
    shape <- check_tall(dim(a))
    factors <- factorise_sparse(a)
    names <- colnames(a)
  }
  check_full_rank(factors, shape, names, precision)
  handle <- analyse_sparse(factors, precision)
  run_sparse_solve(handle, matrix(0, 0, 0), settings)
  structure(
    list(
      handle = handle,
      dim = shape,
      names = names,
      precision = precision,
      device = settings$device,
      threads = threads
    ),
    class = "fastgam_sparse_qr"
  )
}

#' @rdname sparse_qr
#' @method solve fastgam_sparse_qr
#' @export
solve.fastgam_sparse_qr <- function(a, b, ..., device = a$device, threads = a$threads) {
  check_no_dots("solve", list(...))
  if (missing(b)) {
    abort("argument", "`b` is missing: give a right-hand side with %d rows.", nrow(a))
  }
  settings <- sparse_settings(device, threads)
  solve_analysed(a$handle, as_right_hand_sides(b, "b", nrow(a)), "b", a$names, settings)
}

methods::setOldClass("fastgam_sparse_qr")

# Base R's qr.coef() does not dispatch, so this is a method for Matrix's generic.
#' @rdname sparse_qr
#' @aliases qr.coef
#' @importFrom Matrix qr.coef
#' @importFrom methods setMethod
#' @rawNamespace export(qr.coef)
#' @export
setMethod("qr.coef", "fastgam_sparse_qr", function(qr, y) {
  settings <- sparse_settings(qr$device, qr$threads)
  solve_analysed(qr$handle, as_right_hand_sides(y, "y", nrow(qr)), "y", qr$names, settings)
})

#' @export
dim.fastgam_sparse_qr <- function(x) x$dim

#' @export
print.fastgam_sparse_qr <- function(x, ...) {
  arrays <- .Call(ffi_sparse_arrays, x$handle)
  count <- function(n) format(n, big.mark = ",")
  describe <- function(label, tasks) {
    levels <- length(tasks$level_start) - 1
    sprintf("%s: %s values in %s levels", label, count(length(tasks$values)), count(levels))
  }
  writeLines(c(
    sprintf("Sparse QR factors of a %s by %s matrix", count(nrow(x)), count(ncol(x))),
    describe("Reflectors", arrays$panels),
    describe("Triangle", arrays$rows),
    sprintf(
      "%s in %s precision, on the %s",
      format(utils::object.size(arrays), units = "auto", standard = "SI"),
      x$precision,
      c(cpu = "CPU", cuda = "GPU", auto = "faster device")[[x$device]]
    )
  ))
  invisible(x)
}

check_tall <- function(shape) {
  if (shape[2] == 0 || shape[1] < shape[2]) {
    abort(
      "argument",
      "`A` is %d by %d, but needs a column, and at least as many rows as columns.",
      shape[1],
      shape[2]
    )
  }
  shape
}

# Before version 1.6, Matrix kept the names on the triangle, in its order.
factorised_names <- function(qr, order) {
  if (methods::.hasSlot(qr, "Dimnames")) qr@Dimnames[[2]] else colnames(qr@R)[order(order)]
}

check_full_rank <- function(factors, shape, names, precision) {
  weakest <- weakest_column(factors)
  column <- describe_column(names, weakest$column)
  if (weakest$distance <= rank_tolerance(factors) || nrow(factors$qr@V) > shape[1]) {
    abort(
      "rank",
      "`A` is rank deficient: column %s is zero or depends on the others.\nDrop or penalise it.",
      column
    )
  }
  if (precision == "single" && weakest$distance <= 1e-5) {
    abort(
      "rank",
      "Column %s of `A` depends too nearly on the others for single precision.\nUse double.",
      column
    )
  }
}

sparse_settings <- function(device, threads) {
  list(device = check_device(device), threads = resolve_threads(threads))
}

# With no right-hand sides, this only puts the factors on the device.
run_sparse_solve <- function(handle, b, settings) {
  arrays <- .Call(ffi_sparse_arrays, handle)
  values <- length(arrays$panels$values) + length(arrays$rows$values)
  shape <- c(NROW(b), length(arrays$position))
  device <- sparse_device(settings$device, settings$threads, values, shape, NCOL(b))
  .Call(ffi_sparse_solve, handle, b, device_settings(settings$threads, device))
}

# Returns a handle that holds the arrays of inst/kernels/sparse.h. They are saved with it, so a
# change to their meaning must go with a new tag in src/ffi_sparse.c.
analyse_sparse <- function(factors, precision) {
  position <- order(factors$order)
  request <- list(
    v = compressed_columns(factors$qr@V),
    beta = factors$qr@beta,
    p = factors$qr@p,
    rt = compressed_columns(Matrix::t(factors$r)),
    position = position - 1L,
    norm = factors$norms[position],
    single = precision == "single"
  )
  .Call(ffi_sparse_analyse, request)
}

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

# Rows that `b` lacks at its end are taken as zeros.
solve_analysed <- function(handle, b, name, coefficient_names, settings) {
  x <- run_sparse_solve(handle, b, settings)
  if (is.null(x)) {
    if (all(is.finite(b))) {
      abort("numerical", "The solution is too large to represent. Rescale `%s`.", name)
    }
    at <- arrayInd(which.min(is.finite(b)), c(NROW(b), NCOL(b)))
    abort(
      "data",
      "`%s` has a missing or infinite value in row %d of column %d.",
      name,
      at[1],
      at[2]
    )
  }
  if (!is.matrix(x)) {
    names(x) <- coefficient_names
  } else if (!is.null(coefficient_names) || !is.null(colnames(b))) {
    dimnames(x) <- list(coefficient_names, colnames(b))
  }
  x
}
