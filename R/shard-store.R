# The rows that one process holds, as parts of a convenient size. A part is `rows` (see R/rows.R)
# that also have
#   key     its task, which is a run of consecutive shards, and its place in that
#   label   its shards, for messages
#   first   how many rows of the whole data come before it
#   kept    TRUE if it stays in memory. Otherwise its columns are in scratch files, and each
#           request reads those that it needs.

# Half of the memory budget is for keeping rows, and half for working on them.
half_budget <- function(control) control$memory_mb * 2^19

new_store <- function(settings, poll = function() NULL) {
  store <- new.env(parent = emptyenv())
  store$session <- list2env(settings[c("device", "threads", "control")], parent = emptyenv())
  store$session$control$progress <- FALSE
  store$control <- settings$control
  store$options <- settings$options
  store$poll <- poll
  store$room <- half_budget(settings$control)
  store$parts <- store$queue <- store$waiting <- store$descriptions <- list()
  store$loaded <- store$streamed <- 0
  store
}

close_store <- function(store) {
  if (is.null(store)) {
    return()
  }
  for (handle in store$session$handles) {
    .Call(ffi_engine_close, handle)
  }
  large <- isTRUE(store$spilled) || isTRUE(store$loaded > batch_rows)
  for (part in c(store$parts, store$sample$parts)) {
    rm(list = names(part), envir = part)
  }
  rm(list = names(store), envir = store)
  # The collector is what frees scratch files, and an idle worker would never run it.
  if (large) gc()
}

spill <- function(store, x) {
  folder <- path.expand(store$control$scratch %||% tempdir())
  store$spilled <- TRUE
  spilled <- .Call(ffi_spill, x, file.path(folder, "fastgam-XXXXXX"))
  if (is.character(spilled)) {
    abort(
      "scratch",
      "Rows beyond `memory_mb` could not be written to `%s`: %s.\n%s",
      folder,
      spilled,
      "Choose another folder with `fastgam_control(scratch = )`, or raise `memory_mb`."
    )
  }
  spilled
}

# Gives a part its frame, which stays in memory if there is room for it and for an engine.
hold <- function(store, part, frame) {
  store$room <- store$room + (part$bytes %||% 0)
  bytes <- 1.5 * frame_bytes(frame)
  part$kept <- !isFALSE(part$kept) && bytes <= store$room
  part$bytes <- part$kept * bytes
  store$room <- store$room - part$bytes
  part$frame <- if (part$kept) frame else as_frame(lapply(frame, spill, store = store), nrow(frame))
  part$values <- part$summaries <- list()
  part
}

new_part <- function(store, frame, key, label) {
  part <- new_rows(NULL, store$session$threads)
  part$key <- key
  part$label <- label
  hold(store, part, frame)
}

# Frees what a request has brought into memory.
put_away <- function(part) {
  if (!part$kept) {
    .Call(ffi_evict, c(unclass(part$frame), part$response))
    part$values <- part$unit_vectors <- list()
  }
}

in_shard <- function(label, code) {
  withCallingHandlers(code, fastgam_error = function(e) {
    e$message <- sprintf("%s\nThis was in %s.", conditionMessage(e), label)
    stop(e)
  })
}

# Results with the `key` of the first part that went into each.
visit_parts <- function(store, fun, arguments, combine, parts = store$parts) {
  results <- list()
  for (part in parts) {
    part$store <- store
    value <- in_shard(part$label, do.call(fun, c(list(part), arguments), quote = TRUE))
    put_away(part)
    if (is.null(combine) || length(results) == 0) {
      results <- c(results, list(list(key = part$key, value = value)))
    } else {
      results[[1]]$value <- combine(list(results[[1]]$value, value))
    }
    store$poll()
  }
  results
}

in_order <- function(replies) {
  results <- unlist(replies, recursive = FALSE)
  keys <- vapply(results, function(result) as.double(result$key), numeric(2))
  pluck(results[order(keys[1, ], keys[2, ])], "value")
}

# The list of `fun(part, ...)` for every part, in order, or what `combine` makes of such a list. It
# must be able to combine its own results.
over_parts <- function(pool, fun, ..., combine = NULL) {
  values <- in_order(ask_workers(pool, visit_parts, fun, list(...), combine))
  if (is.null(combine)) values else combine(values)
}

part_extent <- function(part) c(part$key, nrow(part$frame), part$kept)

set_places <- function(store, keys, firsts, total) {
  store$total <- total
  store$parts <- Filter(function(part) nrow(part$frame) > 0, store$parts)
  for (part in store$parts) {
    part$first <- firsts[keys[1, ] == part$key[1] & keys[2, ] == part$key[2]]
  }
}

# Tells each part where it lies among all the rows, and returns their number.
count_parts <- function(pool) {
  extents <- do.call(cbind, over_parts(pool, part_extent))
  counts <- as.double(extents[3, ])
  ask_workers(pool, set_places, extents[1:2, , drop = FALSE], cumsum(counts) - counts, sum(counts))
  pool$streamed <- sum(counts[extents[4, ] == 0])
  sum(counts)
}
