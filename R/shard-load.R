# Reading shards into the stores' parts (see R/shard-store.R).

# A `task` is its `number` and its `shards`.
start_task <- function(store, task, wanted) {
  if (!is.null(task)) {
    store$task <- task$number
    store$queue <- task$shards
    store$wanted <- wanted
  }
  continue_task(store)
}

# Loads for a second or so, and says whether there is more. Short rounds keep faults prompt.
continue_task <- function(store) {
  due <- proc.time()[["elapsed"]] + 1
  while (length(store$queue) > 0 && proc.time()[["elapsed"]] < due) {
    shard <- store$queue[[1]]
    store$queue[[1]] <- NULL
    add_shard(store, read_shard(shard, store$wanted), shard$label)
    store$poll()
  }
  if (length(store$queue) == 0) {
    make_parts(store)
  }
  length(store$queue) > 0
}

add_shard <- function(store, data, label) {
  if (NROW(data) == 0) {
    return()
  }
  frame <- storable_columns(data, label)
  description <- describe_columns(frame, label)
  last <- length(store$descriptions)
  if (last == 0 || !identical(description[-1], store$descriptions[[last]][-1])) {
    store$descriptions[[last + 1]] <- description
    settle_columns(store$descriptions[c(1, last + 1)], final = FALSE)
  }
  store$waiting <- c(store$waiting, list(list(frame = frame, description = description)))
  if (sum(vapply(store$waiting, function(shard) nrow(shard$frame), 0)) >= part_rows(store) / 2) {
    make_parts(store)
  }
}

# Small beside the budget, but growing with the data so that there are never very many parts.
part_rows <- function(store) {
  frame <- store$waiting[[1]]$frame
  affordable <- half_budget(store$control) / 8 / max(frame_bytes(frame) / nrow(frame), 8)
  min(batch_rows, max(256, affordable, store$loaded / 64))
}

make_parts <- function(store) {
  if (length(store$waiting) == 0) {
    return()
  }
  descriptions <- pluck(store$waiting, "description")
  templates <- settle_columns(descriptions, final = FALSE)
  frame <- bind_frames(lapply(store$waiting, function(shard) conform_frame(shard$frame, templates)))
  ends <- labels_of(descriptions[c(1, length(descriptions))])
  store$loaded <- store$loaded + nrow(frame)
  pieces <- split_evenly(nrow(frame), max(round(nrow(frame) / part_rows(store)), 1))
  store$waiting <- list()
  for (own in pieces) {
    place <- length(store$parts) + 1
    store$parts[[place]] <- new_part(
      store,
      if (length(pieces) == 1) frame else slice_frame(frame, own),
      c(store$task, place),
      paste(unique(ends), collapse = " to ")
    )
  }
}

store_descriptions <- function(store) {
  lapply(store$descriptions, c, list(task = store$task))
}

# Reads the shards into the pool's stores, and returns the templates of their columns.
load_shards <- function(pool, shards, wanted) {
  run <- function(tasks) {
    more <- deal_to_workers(pool, start_task, tasks, wanted)
    while (any(unlist(more))) {
      more <- ask_workers(pool, continue_task)
    }
  }
  if (length(shards) > 0 && !is.null(shards[[1]]$reader)) {
    deal_batches(pool, shards[[1]], wanted, run)
  } else if (length(shards) > 0) {
    runs <- split_evenly(length(shards), pool$size)
    run(Map(function(own, i) list(number = i, shards = shards[own]), runs, seq_along(runs)))
  }
  found <- unlist(ask_workers(pool, store_descriptions), recursive = FALSE)
  if (length(found) == 0) {
    abort("data", "A model needs at least 2 complete rows, but there are 0.")
  }
  settle_columns(found[order(vapply(found, function(shard) shard$task, 0))])
}

# This process reads, and hands the batches round. They start small, so that all workers get some.
deal_batches <- function(pool, shard, wanted, run) {
  size <- if (pool$size > 1) 2^14 else batch_rows
  dealt <- 0
  repeat {
    batches <- lapply(seq_len(pool$size), function(i) read_shard(shard, wanted, size))
    tasks <- lapply(seq_len(sum(!vapply(batches, is.null, NA))), function(i) {
      list(number = dealt + i, shards = list(list(label = shard$label, data = batches[[i]])))
    })
    if (length(tasks) == 0) {
      break
    }
    run(tasks)
    dealt <- dealt + length(tasks)
    size <- min(4 * size, batch_rows)
  }
}
