# An engine whose passes are run by a pool, on an ordinary engine for each part. Its `handle` has
# no rows: it tells the fitting algorithm the margins' sizes and the family.

response_fields <- c("y", "prior", "trials", "offset", "guess", "totals")

# The engine of a model's own rows, wherever they are to be.
open_model_engine <- function(session, rows, margins, response, blocks, passes) {
  pool <- session$pool
  n <- row_count(rows)
  if (is.null(pool)) {
    return(open_engine(session, n, margins, response, blocks, passes))
  }
  all <- if (is_sharded(rows)) margins$all else scatter_rows(pool, n, margins$all, response)
  ask_workers(pool, set_model, all, response$family)
  hollow <- lapply(all, function(margin) {
    empty <- if (margin$kind == "factor") integer() else numeric()
    map_margin_columns(margin, function(column) empty)
  })
  handle <- .Call(
    ffi_engine_open,
    list(n = 0, margins = hollow, family = response$family),
    list(relayed_rows = n, threads = session$threads, progress = progress_callback(session))
  )
  session$handles <- c(session$handles, handle)
  relay <- function(request) {
    parts <- ask_workers(pool, pass_store, request)
    add_passes(in_order(parts))
  }
  list(handle = handle, n = n, device = pool$device, pool = pool, relay = relay, means = new.env())
}

# Shares rows that are in memory among the workers, and returns the margins that read them there.
scatter_rows <- function(pool, n, margins, response) {
  columns <- list()
  margins <- lapply(margins, map_margin_columns, function(column) {
    place <- Position(function(other) identical(other, column), columns)
    if (is.na(place)) {
      place <- length(columns) + 1
      columns[[place]] <<- column
    }
    deferred_column(frame_column, list(place))
  })
  names(columns) <- sprintf("column %d", seq_along(columns))
  response <- response[intersect(response_fields, names(compact(response)))]
  runs <- split_evenly(n, pool$size)
  shares <- lapply(seq_along(runs), function(i) {
    own <- runs[[i]]
    take <- function(columns) as_frame(lapply(columns, .subset, own), length(own))
    list(number = i, frame = take(columns), response = as.list(take(response)))
  })
  deal_to_workers(pool, receive_share, shares)
  count_parts(pool)
  margins
}

receive_share <- function(store, share) {
  store$room <- Inf
  close_engines(store)
  store$parts <- list()
  if (!is.null(share)) {
    part <- new_part(store, share$frame, c(share$number, 1), "its share of the rows")
    part$response <- share$response
    store$loaded <- nrow(share$frame)
    store$parts <- list(part)
  }
  NULL
}

# Those of `parts` and of the subsample, which goes too.
close_engines <- function(store, parts = store$parts) {
  for (part in c(parts, store$sample$parts)) {
    if (!is.null(part$engine)) {
      close_engine(part$engine)
    }
    part$engine <- NULL
  }
  store$sample <- NULL
}

set_model <- function(store, margins, family) {
  close_engines(store)
  store$sorted <- NULL
  store$margins <- margins
  store$family <- family
  kept <- Filter(function(part) part$kept, store$parts)
  store$kept_rows <- sum(vapply(kept, function(part) nrow(part$frame), 0))
  NULL
}

# Runs `work(engine)`. A part that is kept keeps its engine too. Any other has one for the occasion,
# with only the margins that the `blocks` use.
with_part_engine <- function(part, blocks, work) {
  if (!is.null(part$engine)) {
    return(work(part$engine))
  }
  store <- part$store
  session <- store$session
  margins <- new_margins()
  margins$all <- lapply(seq_along(store$margins), function(m) {
    if (part$kept || m %in% abs(as.integer(unlist(blocks)))) {
      resolve_margin(store$margins[[m]], part)
    } else {
      stored_margin()
    }
  })
  n <- nrow(part$frame)
  session$control$cache_mb <- part$kept * store$control$cache_mb * n / max(store$kept_rows, n)
  engine <- open_engine(session, n, margins, part_response(part))
  if (part$kept) {
    part$engine <- engine
  } else {
    on.exit({
      close_engine(engine)
      session$handles <- session$handles[-length(session$handles)]
    })
  }
  work(engine)
}

part_response <- function(part) c(part$response, list(family = part$store$family))

# What `combine` makes of `fun(engine, ...)` on each part's engine. `blocks` are all that it uses.
over_engines <- function(engine, blocks, combine, fun, ...) {
  over_parts(engine$pool, on_engine, blocks, fun, list(...), combine = combine)
}

on_engine <- function(part, blocks, fun, arguments) {
  with_part_engine(part, blocks, function(engine) {
    do.call(fun, c(list(engine), arguments), quote = TRUE)
  })
}

pass_store <- function(store, request) {
  parts <- if (request$stride == 1) store$parts else subsample_parts(store, request$stride)
  request$stride <- 1
  visit_parts(store, pass_part, list(request), if (length(request$keep) == 0) add_passes, parts)
}

pass_part <- function(part, request) {
  if (!is.null(request$table)) {
    request$table <- request$table[part$first + seq_len(nrow(part$frame)), , drop = FALSE]
  } else if (request$mode == "start" && !is.null(part$response$guess)) {
    request$table <- cbind(part$response$guess)
  }
  with_part_engine(part, request$blocks, function(engine) send_pass(engine, request))
}

# This process's share of the subsample that an engine with all the rows would take, as parts of its
# own. So a pass over it reads no other rows, and the fit does not depend on the sharding.
subsample_parts <- function(store, stride) {
  if (identical(store$sample$stride, stride)) {
    return(store$sample$parts)
  }
  close_engines(store, parts = NULL)
  store$room <- half_budget(store$control)
  parts <- pieces <- list()
  for (i in seq_along(store$parts)) {
    part <- store$parts[[i]]
    share <- .Call(ffi_sample_share, store$total, stride, part$first, nrow(part$frame))
    pieces[[length(pieces) + 1]] <- list(
      part = part,
      before = share$before,
      frame = slice_frame(part$frame, share$rows),
      response = slice_frame(part$response, share$rows)
    )
    put_away(part)
    store$poll()
    count <- sum(vapply(pieces, function(piece) nrow(piece$frame), 0))
    if (count >= batch_rows / 2 || (i == length(store$parts) && count > 0)) {
      parts <- c(parts, list(join_pieces(store, pieces)))
      pieces <- list()
    }
  }
  store$sample <- list(stride = stride, parts = parts)
  parts
}

join_pieces <- function(store, pieces) {
  joined <- function(name) bind_frames(pluck(pieces, name))
  part <- new_part(store, joined("frame"), pieces[[1]]$part$key, "a sample of the rows")
  part$first <- pieces[[1]]$before
  hold_response(store, part, as.list(joined("response")))
  part
}

hold_response <- function(store, part, response) {
  response <- compact(response[intersect(response_fields, names(response))])
  part$response <- if (part$kept) response else lapply(response, spill, store = store)
}
