# The map of a term on the sphere. mgcv's plot.gam() calls the method twice: without `P` for the
# model matrix on a grid, and then with the fitted values in `P` to draw.

#' @export
# nolint start: object_name_linter.
plot.sphere.smooth <- function(
  x,
  P = NULL,
  data = NULL,
  label = "",
  rug = TRUE,
  n2 = 40,
  xlab = NULL,
  ylab = NULL,
  main = NULL,
  xlim = NULL,
  ylim = NULL,
  too.far = 0.1,
  shift = 0,
  trans = identity,
  scheme = 0,
  hcolors = grDevices::hcl.colors(100, "RdYlBu", rev = TRUE),
  contour.col = "black",
  ...
) {
  # nolint end
  if (is.null(P)) {
    map <- map_grid(x, data, n2, xlim, ylim, too.far)
    titles <- list(
      xlab = xlab %||% "Longitude",
      ylab = ylab %||% "Latitude",
      main = main %||% label
    )
    return(c(map, titles, list(scale = FALSE, se = FALSE)))
  }
  z <- matrix(trans(P$fit + shift), length(P$x))
  settings <- list(...)
  settings <- settings[grepl("^(cex|font)", names(settings))]
  old <- graphics::par(settings)
  on.exit(if (length(settings) > 0) graphics::par(old))
  draw_map(P, z, if (scheme != 1) hcolors, contour.col, rug)
}

# The shortest arc that holds all the longitudes, in the user's own range where it can be.
longitude_span <- function(longitudes) {
  sorted <- sort(longitudes %% 360)
  gaps <- diff(c(sorted, sorted[1] + 360))
  if (max(gaps) < 60) {
    return(c(0, 360) - 180 * (min(longitudes) < 0))
  }
  west <- sorted[which.max(gaps) %% length(sorted) + 1]
  west - 360 * (west >= 180 && min(longitudes) < 0) + c(0, 360 - max(gaps))
}

# Limits a little beyond the data, or the whole globe when they cover much of it.
map_limits <- function(points) {
  x <- longitude_span(points[, 2])
  y <- range(points[, 1])
  margin <- 0.04 * max(diff(x), diff(y))
  list(
    x = x + c(-1, 1) * min(margin, (360 - diff(x)) / 2),
    y = pmin(pmax(y + c(-margin, margin), -90), 90)
  )
}

# Whether each place on the `grid` is over `reach` degrees from all the points. A well-spread subset
# stands for them.
is_remote <- function(grid, points, reach) {
  units <- unit_vectors(coordinate_rows(points, "data", 1), FALSE, "data")
  spread <- farthest_rows(units, 1000, device_settings(1))
  spread <- do.call(cbind, lapply(units, `[`, spread))
  cosines <- tcrossprod(unit_matrix(grid, FALSE, "ylim"), spread)
  rowSums(cosines >= cospi(min(reach / 180, 1))) == 0
}

# The map is in degrees, whatever the term's units.
map_grid <- function(smooth, data, n, xlim, ylim, too_far) {
  degrees <- if (smooth$radians) 180 / pi else 1
  points <- degrees * do.call(cbind, lapply(data[smooth$term], as.double))
  limits <- map_limits(points)
  xlim <- sort(xlim %||% limits$x)
  ylim <- pmin(pmax(sort(ylim %||% limits$y), -90), 90)
  if (diff(ylim) == 0) {
    ylim <- limits$y
  }
  # A degree of longitude is drawn at its length in the middle of the map.
  aspect <- if (diff(xlim) > 180) 1 else 1 / cospi(mean(ylim) / 180)
  sides <- c(diff(xlim) / aspect, diff(ylim))
  counts <- pmin(pmax(round(2.5 * n * sides / sqrt(prod(sides))), 2), 10 * n)
  middles <- function(ends, count) ends[1] + diff(ends) * (seq_len(count) - 0.5) / count
  x <- middles(xlim, counts[1])
  y <- middles(ylim, counts[2])
  grid <- cbind(rep(y, each = length(x)), x, deparse.level = 0)
  frame <- list2DF(stats::setNames(matrix_columns(grid / degrees), smooth$term))
  if (smooth$by != "NA") {
    frame[[smooth$by]] <- if (is.null(smooth$by.level)) 1 else factor(smooth$by.level)
  }
  list(
    X = mgcv::PredictMat(smooth, frame),
    x = x,
    y = y,
    xlim = xlim,
    ylim = ylim,
    aspect = aspect,
    raw = list(x = xlim[1] + (points[, 2] - xlim[1]) %% 360, y = points[, 1]),
    exclude = if (too_far > 0) is_remote(grid, points, too_far * max(sides))
  )
}

# Lengths on the current plot, in lines of text.
lines_x <- function(ends) abs(diff(graphics::grconvertX(ends, to = "lines")))
lines_y <- function(ends) abs(diff(graphics::grconvertY(ends, to = "lines")))

# Round angles, at most about `count` of them.
degree_ticks <- function(ends, count) {
  steps <- c(outer(c(1, 2, 5), 10^(-7:0)), 10, 15, 30, 60, 90, 180)
  step <- c(steps[steps >= diff(ends) / min(max(count, 1.5), 7)], 180)[1]
  ticks <- step * seq(floor(ends[1] / step), ceiling(ends[2] / step))
  ticks[ticks >= ends[1] & ticks <= ends[2]]
}

degree_labels <- function(ticks, negative, positive) {
  ticks <- (ticks + 180) %% 360 - 180
  side <- ifelse(ticks %% 180 == 0, "", ifelse(ticks < 0, negative, positive))
  as.expression(Map(
    function(number, side) bquote(.(number) * degree * .(side)),
    as.character(signif(abs(ticks), 8)),
    side
  ))
}

# The key sits inside the plotting region, so that the map takes one panel like any other term, and
# more can be drawn on it afterwards.
draw_map <- function(map, z, colours, line_colour, rug) {
  x <- map$xlim
  y <- map$ylim
  has_values <- any(is.finite(z))
  has_key <- has_values && !is.null(colours)
  unit <- max(diff(x), diff(y) * map$aspect)
  graphics::plot.new()
  graphics::plot.window(x + c(0, 0.14 * unit * has_key), y, asp = map$aspect)
  if (has_key) {
    span <- range(z, finite = TRUE)
    span <- span + c(-0.5, 0.5) * (diff(span) == 0)
    raster <- identical(grDevices::dev.capabilities("rasterImage")$rasterImage, "yes")
    graphics::image(map$x, map$y, z, span, col = colours, add = TRUE, useRaster = raster)
    draw_key(x[2] + c(0.03, 0.06) * unit, y, span, colours)
  }
  if (has_values && diff(range(z, finite = TRUE)) > 0) {
    graphics::contour(map$x, map$y, z, nlevels = 6, col = line_colour, lwd = 0.6, add = TRUE)
  }
  if (rug) {
    shown <- map$raw$x <= x[2] & map$raw$y >= y[1] & map$raw$y <= y[2]
    graphics::points(map$raw$x[shown], map$raw$y[shown], pch = ".")
  }
  graphics::rect(x[1], y[1], x[2], y[2])
  across <- degree_ticks(x, lines_x(x) / if (diff(x) < 5) 5 else 3.5)
  up <- degree_ticks(y, lines_y(y) / 2)
  graphics::axis(1, across, degree_labels(across, "W", "E"), pos = y[1])
  graphics::axis(2, up, degree_labels(up, "S", "N"), pos = x[1], las = 1)
  draw_titles(map)
}

draw_key <- function(x, y, span, colours) {
  edges <- seq(y[1], y[2], length.out = length(colours) + 1)
  graphics::rect(x[1], edges[-length(edges)], x[2], y[2], col = colours, border = NA)
  graphics::rect(x[1], y[1], x[2], y[2])
  ticks <- pretty(span)
  ticks <- ticks[ticks >= span[1] & ticks <= span[2]]
  at <- y[1] + diff(y) * (ticks - span[1]) / diff(span)
  graphics::axis(4, at, format(ticks, trim = TRUE), pos = x[2], las = 1)
}

# The fixed aspect leaves the map short of the margins, so the titles move in to meet it.
draw_titles <- function(map) {
  region <- graphics::par("usr")
  write <- function(text, side, line, at, style) {
    size <- graphics::par("cex") * graphics::par(paste0("cex.", style))
    font <- graphics::par(paste0("font.", style))
    graphics::mtext(text, side, line, at = at, cex = size, font = font, las = 0)
  }
  write(map$xlab, 1, 2.5 - lines_y(c(region[3], map$ylim[1])), mean(map$xlim), "lab")
  write(map$ylab, 2, 3.2 - lines_x(c(region[1], map$xlim[1])), mean(map$ylim), "lab")
  write(map$main, 3, 0.7 - lines_y(c(region[4], map$ylim[2])), mean(map$xlim), "main")
}
