#' A Hessian that is kept row by row
#'
#' Represents \eqn{H = \sum_i P_i' H_i P_i} without forming it. Row \eqn{i} depends on the
#' coefficients through \eqn{r} primary coordinates, in which its Hessian is \eqn{H_i}. Each leading
#' coordinate is a linear predictor with its own design matrix, and the remaining coordinates are
#' coefficients themselves. The coefficients are ordered in the same way: those of each design in
#' turn, then the remaining coordinates.
#'
#' A product costs one pass over the rows, so [pcg_solve()] can solve systems that are too large to
#' factor. Results are the same at any number of threads. The object does not refer to its inputs
#' and can be saved with [saveRDS()], for any session that has loaded fastgam. One that was made on
#' a GPU is uploaded again when it is next used; `row_hessian(H, device = "cpu")` moves it to the
#' CPU.
#'
#' @param designs A list with an \eqn{n}-row numeric matrix for each leading coordinate, a row
#'   Hessian to move to another device, or a fit from [fastgam()]. A fit gives its observed
#'   information, without the penalty.
#' @param blocks An \eqn{r \times r \times n} array of the symmetric matrices \eqn{H_i}. They need
#'   not be positive definite.
#' @param device Where products run: `"cpu"`, `"cuda"`, or `"auto"` for whichever should be
#'   faster over a hundred products.
#' @param threads The number of CPU threads. By default, as many as OpenMP offers.
#' @param ... Passed to methods.
#' @return An object of the S4 class `fastgam_row_hessian`, which supports `%*%` on either side,
#'   `diag()`, `dim()` and `as.matrix()`. `as.matrix()` works on the CPU.
#' @seealso [pcg_solve()]
#' @examples
#' # Two linear predictors, and one coordinate that is a coefficient itself.
#' n <- 100
#' designs <- list(cbind(1, runif(n)), cbind(1, runif(n), runif(n)))
#' blocks <- replicate(n, tcrossprod(rnorm(3)))
#' H <- row_hessian(designs, blocks)
#' H
#' H %*% rep(1, 6)
#' all.equal(diag(H), diag(as.matrix(H)))
#' @aliases fastgam_row_hessian-class %*%,fastgam_row_hessian,ANY-method
#'   %*%,ANY,fastgam_row_hessian-method %*%,fastgam_row_hessian,fastgam_row_hessian-method
#'   diag,fastgam_row_hessian-method show,fastgam_row_hessian-method
#' @importFrom methods new setClass setMethod show
#' @importFrom Matrix diag
#' @rawNamespace exportClasses(fastgam_row_hessian)
#' @rawNamespace exportMethods("%*%", diag, show)
#' @export
row_hessian <- function(designs, ...) UseMethod("row_hessian")

# S4, because `%*%` has S3 methods only from R 4.3. inst/kernels/row_hessian.h describes `packed`.
# `gpu` holds the handle of a copy on the device, once there is one.
setClass(
  "fastgam_row_hessian",
  slots = c(packed = "list", device = "character", threads = "ANY", gpu = "environment")
)

#' @rdname row_hessian
#' @export
row_hessian.default <- function(
  designs,
  blocks,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads"),
  ...
) {
  check_no_dots("row_hessian", list(...))
  device <- check_device(device)
  if (!is.list(designs) || is.object(designs)) {
    abort("argument", "`designs` must be a list of matrices, not %s.", class(designs)[1])
  }
  blocks <- check_row_blocks(if (!missing(blocks)) blocks, length(designs))
  n <- dim(blocks)[3]
  designs <- lapply(seq_along(designs), function(k) {
    as_dense_matrix(designs[[k]], sprintf("designs[[%d]]", k), n, "`blocks` has %d matrices")
  })
  shape <- list(n = n, r = nrow(blocks), starts = cumsum(c(0L, vapply(designs, ncol, 0L))))
  packed <- c(shape, .Call(ffi_hessian_pack, shape, designs, blocks, resolve_threads(threads)))
  check_packing(packed, designs)
  packed$flaw <- NULL
  new_row_hessian(packed, device, threads)
}

#' @rdname row_hessian
#' @export
row_hessian.fastgam_row_hessian <- function(
  designs,
  device = designs@device,
  threads = designs@threads,
  ...
) {
  check_no_dots("row_hessian", list(...))
  new_row_hessian(designs@packed, check_device(device), threads)
}

new_row_hessian <- function(packed, device, threads) {
  gpu <- new.env(parent = emptyenv())
  hessian <- new(
    "fastgam_row_hessian",
    packed = packed,
    device = hessian_device(device, resolve_threads(threads), packed),
    threads = threads,
    gpu = gpu
  )
  place_hessian(hessian)
  hessian
}

# Says where the engine is to run products, after uploading the rows if they are not there yet.
place_hessian <- function(hessian, device = hessian@device, threads = hessian@threads) {
  place <- device_settings(resolve_threads(threads))
  if (hessian_device(check_device(device), place$threads, hessian@packed) == "cuda") {
    gpu <- hessian@gpu
    gpu$handle <- .Call(
      ffi_hessian_upload,
      hessian@packed,
      gpu$handle,
      cuda_options(),
      place$threads
    )
    place$handle <- gpu$handle
  }
  place
}

check_row_blocks <- function(blocks, n_designs) {
  size <- dim(blocks)
  if (!is.numeric(blocks) || length(size) != 3 || size[1] != size[2]) {
    abort("argument", "`blocks` must be a numeric array of r x r x n, with a matrix for each row.")
  }
  if (size[1] < n_designs) {
    abort(
      "argument",
      "There are %d designs, but the matrices in `blocks` have only %d coordinates.",
      n_designs,
      size[1]
    )
  }
  if (!is.double(blocks)) {
    storage.mode(blocks) <- "double"
  }
  blocks
}

# A vector becomes a column. `reason` is a format that says why there must be that many rows.
as_dense_matrix <- function(x, name, rows, reason) {
  if (is.data.frame(x) || isS4(x)) {
    x <- explaining("argument", sprintf("`%s` must be a numeric matrix", name), as.matrix(x))
  }
  if (!(is.numeric(x) || is.logical(x)) || length(dim(x)) > 2) {
    abort("argument", "`%s` must be a numeric vector or matrix.", name)
  }
  x <- as.matrix(x)
  if (nrow(x) != rows) {
    abort("argument", paste0("`%s` has %d rows, but ", reason, "."), name, nrow(x), rows)
  }
  if (!is.double(x)) {
    storage.mode(x) <- "double"
  }
  x
}

# The cases are those of fg_flaw, in src/cpu/hessian.h.
check_packing <- function(packed, designs) {
  row <- packed$flaw[2]
  switch(
    packed$flaw[1],
    abort(
      "argument",
      "Row %d of `designs[[%d]]` has a missing or infinite value.",
      row,
      Position(function(x) !all(is.finite(x[row, ])), designs)
    ),
    abort("argument", "`blocks[, , %d]` has a missing or infinite value.", row),
    abort("argument", "`blocks[, , %d]` is not symmetric.", row)
  )
  if (length(packed$diagonal) == 0) {
    abort("argument", "`designs` and `blocks` describe no coefficients.")
  }
  if (!all(is.finite(packed$diagonal), is.finite(packed$corner))) {
    abort("numerical", "The Hessian overflows. Rescale `designs` or `blocks`.")
  }
}

as_hessian_columns <- function(x, name, hessian) {
  x <- as_dense_matrix(x, name, nrow(hessian), "the row Hessian has %d coefficients")
  if (!all(is.finite(x))) {
    abort("argument", "`%s` has a missing or infinite value.", name)
  }
  x
}

multiply_hessian <- function(hessian, v, name) {
  v <- as_hessian_columns(v, name, hessian)
  product <- .Call(ffi_hessian_multiply, hessian@packed, place_hessian(hessian), v)
  colnames(product) <- colnames(v)
  product
}

setMethod("%*%", c("fastgam_row_hessian", "ANY"), function(x, y) multiply_hessian(x, y, "y"))

setMethod("%*%", c("ANY", "fastgam_row_hessian"), function(x, y) {
  t(
    if (length(dim(x)) == 2) {
      multiply_hessian(y, Matrix::t(x), "t(x)")
    } else {
      multiply_hessian(y, x, "x")
    }
  )
})

setMethod("%*%", c("fastgam_row_hessian", "fastgam_row_hessian"), function(x, y) {
  multiply_hessian(x, y, "y")
})

setMethod("diag", "fastgam_row_hessian", function(x, nrow, ncol, names) x@packed$diagonal)

setMethod("show", "fastgam_row_hessian", function(object) {
  packed <- object@packed
  cat(sprintf(
    "A %d x %d row Hessian on the %s: %s rows of %d coordinates, %d with a design.\n",
    nrow(object),
    ncol(object),
    if (object@device == "cuda") "GPU" else "CPU",
    format(packed$n, big.mark = ","),
    packed$r,
    length(packed$starts) - 1L
  ))
})

#' @export
dim.fastgam_row_hessian <- function(x) rep(length(x@packed$diagonal), 2)

#' @export
as.matrix.fastgam_row_hessian <- function(x, ...) {
  check_matrix_memory(nrow(x), ncol(x), "The Hessian", "Use it through `%*%` and `pcg_solve()`.")
  packed <- x@packed
  m <- length(packed$starts) - 1
  # The coordinate that each coefficient feeds.
  coordinate <- c(rep(seq_len(m), diff(packed$starts)), m + seq_len(packed$r - m))
  d <- sum(coordinate <= m)
  result <- matrix(0, nrow(x), ncol(x))
  result[coordinate > m, coordinate > m] <- packed$corner
  for_packed_rows(packed, function(fields) {
    jacobian <- cbind(fields[, seq_len(d), drop = FALSE], matrix(1, nrow(fields), ncol(x) - d))
    for (k in seq_len(m)) {
      own <- coordinate == k
      later <- coordinate >= k
      entries <- d + (k - 1) * packed$r - k * (k - 1) / 2 + coordinate[later]
      weighted <- jacobian[, later, drop = FALSE] * fields[, entries, drop = FALSE]
      result[own, later] <<- result[own, later] + crossprod(jacobian[, own, drop = FALSE], weighted)
    }
  })
  as.matrix(Matrix::forceSymmetric(result, "U"))
}

# Calls `use()` on runs of rows, each as a matrix with a column for each field.
for_packed_rows <- function(packed, use) {
  panel_rows <- 16
  panels <- ceiling(packed$n / panel_rows)
  size <- length(packed$panels) / max(panels, 1)
  for (run in split(seq_len(panels), seq_len(panels) %/% 128)) {
    values <- packed$panels[(run[1] - 1) * size + seq_len(length(run) * size)]
    dim(values) <- c(panel_rows, size / panel_rows, length(run))
    use(matrix(aperm(values, c(1, 3, 2)), panel_rows * length(run)))
  }
}
