# Points spread evenly over the globe, with a smooth response and other covariates.
simulate_globe <- function(n, family = gaussian(), seed = 1) {
  withr::local_seed(seed)
  d <- data.frame(
    lat = asin(stats::runif(n, -1, 1)) * 180 / pi,
    lon = stats::runif(n, -180, 180),
    x = stats::runif(n),
    f = factor(rep_len(c("a", "b"), n))
  )
  eta <- cospi(d$lat / 180)^2 * sinpi(d$lon / 90) + sinpi(d$lat / 60)
  d$y <- draw_response(family, 0.8 * eta * (1 + 0.5 * sinpi(2 * d$x)))
  d
}

to_cartesian <- function(points) {
  lat <- points[, 1] / 180
  lon <- points[, 2] / 180
  cbind(cospi(lat) * cospi(lon), cospi(lat) * sinpi(lon), sinpi(lat))
}

to_degrees <- function(v) {
  cbind(atan2(v[, 3], sqrt(v[, 1]^2 + v[, 2]^2)), atan2(v[, 2], v[, 1])) * 180 / pi
}
