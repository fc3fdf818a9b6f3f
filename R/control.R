#' Settings for the fitting algorithm
#'
#' The defaults converge more tightly than `gam()`'s and seldom need changing.
#'
#' @param tolerance The fit has converged when another step would change the fitted means by less
#'   than this many standard deviations of the response, in root mean square.
#' @param max_iterations The most updates of the smoothing parameters.
#' @param cache_mb Megabytes that may be spent on keeping radial bases of two or more
#'   dimensions between passes over the data. A basis that does not fit is recomputed on each pass,
#'   which gives the same answer more slowly.
#' @param solver How Newton steps are solved: by the Cholesky factor, or by the conjugate gradients
#'   of [pcg_solve()]. The answer is the same. The criterion needs the factor either way, so `"pcg"`
#'   saves no time.
#' @param progress Whether a fit that lasts over two seconds shows its progress.
#' @param keep_data Whether the fit keeps its rows: see [fastgam_rowless]. By default it does,
#'   unless they come in shards.
#' @param memory_mb Megabytes that each process may spend on shards: half on keeping rows, and half
#'   on placing knots. `cache_mb` is extra. See [fastgam_shards].
#' @param scratch The folder from which rows that are not kept are streamed, on each process's own
#'   machine. By default it is [tempdir()].
#' @param eliminate_from When the random effects (`bs = "re"`) and factor smooths (`bs = "fs"`) of
#'   one factor have this many coefficients, the fit eliminates them level by level, so that time
#'   and memory are proportional to the number of levels. `Inf` never does.
#' @param dense_up_to Such a fit holds the same matrices as one from `gam()` if it has no more
#'   coefficients than this. A larger one has no `F` or `R`, sparse penalties for those terms, and
#'   covariances of class [fastgam_covariance].
#' @return A list of the settings.
#' @examples
#' fastgam(mpg ~ s(wt), data = mtcars, control = fastgam_control(tolerance = 1e-8))
#' @export
fastgam_control <- function(
  tolerance = 1e-6,
  max_iterations = 100,
  cache_mb = 4096,
  progress = interactive(),
  solver = c("cholesky", "pcg"),
  keep_data = NULL,
  memory_mb = 2048,
  scratch = NULL,
  eliminate_from = 250,
  dense_up_to = 2500
) {
  if (!is.null(scratch) && !(is.character(scratch) && length(scratch) == 1 && !is.na(scratch))) {
    abort("argument", "`scratch` must be the path of a folder.")
  }
  list(
    tolerance = check_positive(tolerance, "tolerance"),
    max_iterations = check_count(max_iterations, "max_iterations", 1e6),
    cache_mb = check_number(cache_mb, "cache_mb", "zero or more", function(x) x >= 0),
    progress = check_flag(progress, "progress"),
    solver = check_choice(solver, "solver", c("cholesky", "pcg")),
    keep_data = if (!is.null(keep_data)) check_flag(keep_data, "keep_data"),
    memory_mb = check_number(memory_mb, "memory_mb", "zero or more", function(x) x >= 0),
    scratch = scratch,
    eliminate_from = check_number(eliminate_from, "eliminate_from", "zero or more", function(x) {
      x >= 0
    }),
    dense_up_to = check_number(dense_up_to, "dense_up_to", "zero or more", function(x) x >= 0)
  )
}

as_control <- function(control) {
  if (!is.list(control)) {
    abort("argument", "`control` must come from `fastgam_control()`.")
  }
  known <- (names(control) %||% character(length(control))) %in% names(formals(fastgam_control))
  check_no_dots("fastgam_control", control[!known])
  do.call(fastgam_control, control)
}
