# mgcv's families, and its functions for a finished fit that are not methods, so that
# library(fastgam) is enough.

#' @examples
#' # mgcv's terms, families and diagnostics, without library(mgcv).
#' fit <- fastgam(stations ~ s(mag) + te(long, lat), nb(), quakes)
#' k.check(fit)
#' vis.gam(fit, c("long", "lat"), plot.type = "contour")
#' @importFrom mgcv betar
#' @export
mgcv::betar

#' @importFrom mgcv gammals
#' @export
mgcv::gammals

#' @importFrom mgcv gaulss
#' @export
mgcv::gaulss

#' @importFrom mgcv multinom
#' @export
mgcv::multinom

#' @importFrom mgcv nb
#' @export
mgcv::nb

#' @importFrom mgcv negbin
#' @export
mgcv::negbin

#' @importFrom mgcv ocat
#' @export
mgcv::ocat

#' @importFrom mgcv scat
#' @export
mgcv::scat

#' @importFrom mgcv tw
#' @export
mgcv::tw

#' @importFrom mgcv Tweedie
#' @export
mgcv::Tweedie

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
