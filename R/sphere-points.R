# Latitudes and longitudes, as the unit vectors that the engine works with.

# The `points` or `centers` of an exported function, as rows with two columns.
coordinate_rows <- function(points, name, threads) {
  if (is.numeric(points) && is.null(dim(points)) && length(points) == 2) {
    points <- t(points)
  }
  if (is.matrix(points) && ncol(points) == 2) {
    points <- stats::setNames(list(points[, 1], points[, 2]), colnames(points))
  }
  is_column <- function(x) is.numeric(x) && NCOL(x) == 1 && length(x) == length(points[[1]])
  if (!is.list(points) || length(points) != 2 || !all(vapply(points, is_column, NA))) {
    abort("argument", "`%s` must have two numeric columns: latitude, then longitude.", name)
  }
  rows <- new_rows(list2DF(list(latitude = points[[1]], longitude = points[[2]])), threads)
  rows$labels <- names(points)
  rows
}

check_coordinates <- function(rows, names, radians, where) {
  for (j in 1:2) {
    if (column_summary(rows, names[j])[["missing"]] > 0 || has_infinite(rows, names[j])) {
      values <- column_values(rows, names[j])
      row <- which(!is.finite(values))[1]
      abort(
        "data",
        "The coordinates in `%s` must be finite, but %s %d is %s.",
        where,
        c("latitude", "longitude")[j],
        row,
        format(values[row])
      )
    }
  }
  span <- column_range(rows, names[1])
  # The slack admits a pole that was stored in single precision.
  pole <- (if (radians) pi / 2 else 90) * (1 + 1e-7)
  if (span[1] < -pole || span[2] > pole) {
    abort(
      "data",
      "The latitudes in `%s` run from %g to %g, but must lie between %s.\n%s%s?",
      where,
      span[1],
      span[2],
      if (radians) "-pi/2 and pi/2" else "-90 and 90",
      "Latitude comes first: are the two columns swapped",
      if (radians) ", or in degrees" else ""
    )
  }
}

# Swapped columns stay within range over half of the globe, where only their names give them away.
check_coordinate_names <- function(names, where) {
  is_named <- function(name, word) {
    isTRUE(grepl(sprintf("(^|[^a-z])(%s)($|[^a-z])", word), tolower(name)))
  }
  if (is_named(names[1], "lon|long|lng|longitude") && is_named(names[2], "lat|latitude")) {
    abort(
      "data",
      "`%s` has `%s` before `%s`, so its columns look swapped.\nGive latitude, then longitude.",
      where,
      names[1],
      names[2]
    )
  }
}

# A list of three columns. `where` names the argument or term in messages.
unit_vectors <- function(rows, radians, where, names = c("latitude", "longitude")) {
  if (is_sharded(rows)) {
    return(margin_columns(rows, 3, unit_vectors, radians, where, names))
  }
  key <- deparse1(list(names, radians))
  if (is.null(rows$unit_vectors[[key]])) {
    check_coordinates(rows, names, radians, where)
    check_coordinate_names(rows$labels, where)
    angles <- lapply(names, column_values, rows = rows)
    rows$unit_vectors[[key]] <- list(
      .Call(ffi_unit_vectors, angles[[1]], angles[[2]], radians, rows$threads)
    )
  }
  rows$unit_vectors[[key]][[1]]
}

# The same for a few points, as a matrix.
unit_matrix <- function(points, radians, where) {
  do.call(cbind, unit_vectors(coordinate_rows(points, where, 1), radians, where))
}

coordinates_at <- function(rows, index, names = c("latitude", "longitude")) {
  cbind(column_values(rows, names[1])[index], column_values(rows, names[2])[index])
}

# The first `k` rows in farthest-point order, or as many as are distinct.
farthest_rows <- function(units, k, settings) {
  k <- min(k, length(units[[1]]))
  rows <- if (k > 0) .Call(ffi_farthest_rows, units, k, settings) else integer()
  rows[rows > 0]
}

choose_centres <- function(units, k, settings, where) {
  rows <- farthest_rows(units, k, settings)
  if (length(rows) < k) {
    abort(
      "basis_size",
      "`k` is %d, but `%s` has only %d distinct points.\nUse a smaller `k`.",
      k,
      where,
      length(rows)
    )
  }
  rows
}

# `centres` are unit vectors.
check_distinct_centres <- function(centres, where) {
  k <- nrow(centres)
  repeated <- setdiff(seq_len(k), farthest_rows(matrix_columns(centres), k, device_settings(1)))
  if (length(repeated) > 0) {
    pair <- sort(order(colSums((t(centres) - centres[repeated[1], ])^2))[1:2])
    abort(
      "data",
      "`%s` has duplicate centres: %d and %d are the same point on the sphere.",
      where,
      pair[1],
      pair[2]
    )
  }
}
