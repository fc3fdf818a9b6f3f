# mgcv's functions for a finished fit that are not methods, so that library(fastgam) is enough.

#' @importFrom mgcv concurvity
#' @export
mgcv::concurvity

#' @importFrom mgcv gam.check
#' @export
mgcv::gam.check

#' @importFrom mgcv gam.vcomp
#' @export
mgcv::gam.vcomp

#' @importFrom mgcv k.check
#' @export
mgcv::k.check

#' @importFrom mgcv qq.gam
#' @export
mgcv::qq.gam

#' @importFrom mgcv vis.gam
#' @export
mgcv::vis.gam
