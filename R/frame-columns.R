# Making, slicing and joining frames, without the cost of the methods for data frames.

as_frame <- function(columns, n = NROW(columns[[1]])) {
  structure(columns, class = "data.frame", row.names = .set_row_names(n))
}

# As take_rows(), keeping every attribute that does not depend on the number of rows.
slice_column <- function(x, i) {
  own <- attributes(x)
  taken <- if (is.matrix(x)) .subset(x, i, TRUE, drop = FALSE) else .subset(x, i)
  own[c("dim", "dimnames", "names", "tsp")] <- NULL
  own[["dim"]] <- if (is.matrix(x)) dim(taken)
  own$dimnames <- if (is.matrix(x) && !is.null(colnames(x))) list(NULL, colnames(x))
  `attributes<-`(taken, own)
}

slice_frame <- function(frame, i) as_frame(lapply(frame, slice_column, i), length(i))

# Frames whose columns conform, end to end.
bind_frames <- function(frames) {
  if (length(frames) == 1) {
    return(frames[[1]])
  }
  columns <- for_names(names(frames[[1]]), function(name) {
    pieces <- lapply(frames, function(frame) unclass(frame[[name]]))
    own <- attributes(frames[[1]][[name]])
    bound <- if (is.null(own[["dim"]])) {
      unlist(pieces, use.names = FALSE)
    } else {
      do.call(rbind, pieces)
    }
    own[["dim"]] <- dim(bound)
    attributes(bound) <- own
    bound
  })
  as_frame(columns, sum(vapply(frames, nrow, 0)))
}

frame_bytes <- function(frame) 8 * nrow(frame) * sum(vapply(frame, NCOL, 0))
