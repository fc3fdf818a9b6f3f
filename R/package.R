#' @seealso [fastgam()] and `vignette("fastgam")` to start with, and `vignette("from-mgcv")` for
#'   what is supported.
#' @section Options:
#' \describe{
#'   \item{`fastgam.threads`}{The default number of CPU threads.}
#'   \item{`fastgam.device`}{The default device: `"auto"`, `"cpu"` or `"cuda"`.}
#'   \item{`fastgam.gpu_mb`}{The GPU memory that a fit may take: see [gpu_info()].}
#'   \item{`fastgam.cache_dir`}{The folder for compiled code: see [gpu_info()].}
#' }
#' @keywords internal
#' @aliases fastgam-package NULL
#' @useDynLib fastgam, .registration = TRUE
#' @importFrom mgcv smooth.construct Predict.matrix
#' @importFrom stats gaussian predict
"_PACKAGE"

#' @importFrom mgcv s
#' @export
mgcv::s

#' @importFrom mgcv te
#' @export
mgcv::te

#' @importFrom mgcv ti
#' @export
mgcv::ti

#' @importFrom mgcv t2
#' @export
mgcv::t2

# Of a fitted object. Raise it, and migrate older fits, when a method needs more than they hold.
format_version <- 1L

`%||%` <- function(x, y) if (is.null(x)) y else x # nolint: object_name_linter.
