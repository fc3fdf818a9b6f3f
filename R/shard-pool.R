# The processes that hold a fit's shards: this one, or a cluster's workers. Each has a store (see
# R/shard-store.R), and a request is a function that every one of them applies to its own.
#
# A mirai cluster gives a message to whichever worker is next, and now and then gives one worker two
# of a round. So a worker is known by the name in its reply, and turns down a second message.

check_cluster <- function(cluster) {
  if (!is.null(cluster) && (!inherits(cluster, "cluster") || length(cluster) == 0)) {
    abort(
      "argument",
      "`cluster` must come from `parallel::makeCluster()` or `mirai::make_cluster()`."
    )
  }
  cluster
}

# The session closes the pool. `threads` is for each worker, or NULL to share out each host's.
open_pool <- function(session, cluster, threads) {
  pool <- session$pool <- new.env(parent = emptyenv())
  pool$cluster <- cluster
  pool$size <- max(length(cluster), 1)
  pool$poll <- progress_callback(session) %||% function() NULL
  pool$warned <- character()
  settings <- list(
    device = if (session$device == "cuda") "cuda" else "cpu",
    threads = session$threads,
    control = session$control
  )
  pool$device <- settings$device
  if (is.null(cluster)) {
    pool$store <- new_store(settings, pool$poll)
    return(pool)
  }
  # This process ranks the knots while the workers wait, so it may use as many threads as they.
  session$threads <- max(session$threads, min(session$threads * pool$size, resolve_threads(NULL)))
  pool$round <- 0
  pool$key <- basename(tempfile("fit"))
  greet_workers(pool)
  settings$port <- cluster_port(cluster)
  pool$restore_delay <- without_delay(settings$port, of_peer = FALSE)
  settings[c("threads", "options")] <- list(
    threads,
    options()[intersect(c("fastgam.simd", "fastgam.cache_dir"), names(options()))]
  )
  ask_workers(pool, open_worker, settings, pool$workers)
  pool
}

close_pool <- function(pool) {
  if (is.null(pool$cluster)) {
    close_store(pool$store)
  } else if (!is.null(pool$workers)) {
    # A worker that cannot be reached holds nothing.
    try(silent = TRUE, {
      if (inherits(pool$cluster, "miraiCluster")) {
        call_daemons(pool, dismiss_daemon, pool$key)
      } else {
        lapply(seq_along(pool$cluster), settle_node, pool = pool, fun = dismiss)
      }
    })
    if (!is.null(pool$restore_delay)) pool$restore_delay()
  }
}

# The port to which a socket cluster's workers connected, or NA.
cluster_port <- function(cluster) {
  connection <- cluster[[1]][["con"]]
  if (!inherits(connection, "sockconn")) {
    return(NA_integer_)
  }
  strtoi(sub(".*:", "", summary(connection)$description), 10)
}

# R writes a message of a few kilobytes in pieces, and TCP holds the last one back for 40 ms, which
# would be most of a fit's time. Returns the function that puts the sockets back as they were.
without_delay <- function(port, of_peer) {
  changed <- !is.na(port) && .Call(ffi_no_delay, port, of_peer, TRUE)
  function() if (changed) .Call(ffi_no_delay, port, of_peer, FALSE)
}

# The worker's side ----------------------------------------------------------------------------

stores <- new.env(parent = emptyenv())

worker_name <- function() sprintf("process %d on %s", Sys.getpid(), Sys.info()[["nodename"]])

# Runs before the worker has loaded this package.
greeting <- function(library) {
  found <- requireNamespace("fastgam", lib.loc = c(library, .libPaths()), quietly = TRUE)
  list(
    name = sprintf("process %d on %s", Sys.getpid(), Sys.info()[["nodename"]]),
    version = if (found) unname(getNamespaceVersion("fastgam"))
  )
}

open_worker <- function(store, settings, workers) {
  host <- function(name) sub("^process [0-9]+ on ", "", name)
  neighbours <- workers[host(workers) == host(worker_name())]
  settings$threads <- settings$threads %||% max(resolve_threads(NULL) %/% length(neighbours), 1)
  list2env(as.list(new_store(settings)), store)
  store$restore_delay <- without_delay(settings$port, of_peer = TRUE)
  if (settings$device == "cuda") {
    .Call(ffi_gpu_choose, match(worker_name(), neighbours) - 1L)
    require_gpu()
  }
}

# Messages travel as bytes in the machine's own order, which is several times faster than XDR.
pack <- function(x) serialize(x, NULL, xdr = FALSE)

# Replies with the request's `value` or its `error`, or NULL if it has already served this round.
serve <- function(message, key, round) {
  store <- stores[[key]] <- stores[[key]] %||% new.env(parent = emptyenv())
  if (identical(store$round, round)) {
    return(NULL)
  }
  store$round <- round
  before <- options(store$options %||% list())
  on.exit(options(before))
  warnings <- list()
  plain <- function(condition) list(message = conditionMessage(condition), class = class(condition))
  reply <- tryCatch(
    withCallingHandlers(
      {
        request <- unserialize(message)
        list(value = do.call(request$fun, c(list(store), request$arguments), quote = TRUE))
      },
      warning = function(w) {
        warnings <<- unique(c(warnings, list(plain(w))))
        invokeRestart("muffleWarning")
      }
    ),
    error = function(e) list(error = plain(e)),
    interrupt = function(e) list(error = list(message = "It was interrupted."))
  )
  pack_reply(c(reply, list(worker = worker_name(), warnings = warnings)))
}

# A value that is already bytes is spared the copy.
pack_reply <- function(reply) {
  bytes <- if (is.raw(reply$value)) reply$value
  list(packed = pack(if (is.null(bytes)) reply else reply[names(reply) != "value"]), bytes = bytes)
}

unpack_reply <- function(reply) {
  c(unserialize(reply$packed), if (!is.null(reply$bytes)) list(value = reply$bytes))
}

# A function travels with each message, and this one is far shorter than serve().
call_serve <- function(...) serve(...)

answer <- function(token, key) token

dismiss <- function(token, key) {
  if (!is.null(stores[[key]]$restore_delay)) {
    stores[[key]]$restore_delay()
  }
  close_store(stores[[key]])
  rm(list = intersect(key, names(stores)), envir = stores)
  token
}

dismiss_daemon <- function(key) {
  dismiss(key, key)
  identify_daemon()
}

identify_daemon <- function() list(name = worker_name())

# The caller's side ----------------------------------------------------------------------------

greet_workers <- function(pool) {
  library <- dirname(getNamespaceInfo("fastgam", "path"))
  greet <- `environment<-`(greeting, baseenv())
  replies <- if (inherits(pool$cluster, "miraiCluster")) {
    explaining("worker", "The cluster failed", call_daemons(pool, greet, library))
  } else {
    exchange(pool, rep(list(library), pool$size), greet)
  }
  version <- unname(getNamespaceVersion("fastgam"))
  names <- vapply(replies, function(reply) reply$name, "")
  if (length(unique(names)) != pool$size) {
    abort(
      "worker",
      "The cluster has %d nodes, but %d workers answer.",
      pool$size,
      length(unique(names))
    )
  }
  for (i in seq_along(replies)) {
    if (!identical(replies[[i]]$version, version)) {
      abort(
        "worker",
        "Worker %d (%s) needs fastgam %s, but has %s.",
        i,
        names[i],
        version,
        replies[[i]]$version %||% "none"
      )
    }
  }
  pool$workers <- names
}

worker_label <- function(pool, i) {
  sprintf("worker %d%s", i, if (is.null(pool$workers)) "" else sprintf(" (%s)", pool$workers[i]))
}

lose_workers <- function(pool, lost) {
  abort(
    "worker",
    "The connection to %s was lost, so the fit has stopped.\nIt may have run out of memory.",
    paste(worker_label(pool, lost), collapse = " and ")
  )
}

# How many workers a mirai cluster has left. With none it would wait for ever.
count_daemons <- function(pool) {
  alive <- explaining("worker", "The cluster cannot be used", mirai::status(pool$cluster))
  if (!isTRUE(alive$connections > 0)) {
    lose_workers(pool, seq_len(pool$size))
  }
  alive$connections
}

# Calls `fun`, which is safe to repeat and returns the worker's `name`, until all have answered.
call_daemons <- function(pool, fun, ...) {
  replies <- list()
  for (attempt in seq_len(100)) {
    alive <- count_daemons(pool)
    for (reply in parallel::clusterCall(pool$cluster, fun, ...)) {
      replies[[reply$name]] <- reply
    }
    if (length(replies) >= alive) {
      break
    }
    Sys.sleep(0.01)
  }
  unname(replies)
}

silent_daemons <- function(pool) {
  Sys.sleep(0.1)
  count_daemons(pool)
  replies <- try(call_daemons(pool, identify_daemon), silent = TRUE)
  if (is.list(replies)) which(!pool$workers %in% unlist(replies))
}

# After a round that was cut short, a socket still holds that round's reply, which the next call on
# the cluster would take for its own. Reads past it, and says whether the worker is there.
settle_node <- function(i, pool, fun = answer) {
  token <- basename(tempfile("token"))
  tryCatch(
    {
      reply <- parallel::clusterCall(pool$cluster[i], fun, token, pool$key)[[1]]
      while (!identical(reply, token)) {
        reply <- unserialize(pool$cluster[[i]]$con)$value
      }
      TRUE
    },
    error = function(e) FALSE
  )
}

# A first interrupt waits for the round to end, so that no message is left half read.
deferring_interrupts <- function(code) {
  pending <- FALSE
  value <- withCallingHandlers(code, interrupt = function(condition) {
    if (!pending && !is.null(findRestart("resume"))) {
      pending <<- TRUE
      invokeRestart("resume")
    }
  })
  if (pending) {
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  value
}

# One round: each worker applies `fun` to one of the `messages`.
exchange <- function(pool, messages, fun, ...) {
  is_mirai <- inherits(pool$cluster, "miraiCluster")
  if (is_mirai) {
    count_daemons(pool)
  }
  replies <- deferring_interrupts(
    tryCatch(parallel::clusterApply(pool$cluster, messages, fun, ...), error = identity)
  )
  if (inherits(replies, "error")) {
    lost <- if (is_mirai) {
      silent_daemons(pool)
    } else {
      which(!vapply(seq_len(pool$size), settle_node, NA, pool = pool))
    }
    if (length(lost) > 0) {
      lose_workers(pool, lost)
    }
    abort("worker", "The cluster failed: %s", conditionMessage(replies))
  }
  replies
}

# Sends a message that was turned down again, until a worker that has had none takes it.
redeliver <- function(pool, message) {
  for (attempt in seq_len(100 * pool$size)) {
    reply <- exchange(pool, list(message), call_serve, pool$key, pool$round)[[1]]
    if (!is.null(reply) || count_daemons(pool) < pool$size) {
      break
    }
    Sys.sleep(0.001)
  }
  reply
}

# The values of one round of requests, in the workers' order.
collect_replies <- function(pool, messages) {
  pool$round <- pool$round + 1
  replies <- exchange(pool, messages, call_serve, pool$key, pool$round)
  refused <- vapply(replies, is.null, NA)
  replies[refused] <- lapply(messages[refused], redeliver, pool = pool)
  replies <- lapply(
    Filter(function(reply) is.list(reply) && is.raw(reply$packed), replies),
    unpack_reply
  )
  found <- match(pool$workers, vapply(replies, function(reply) reply$worker, ""))
  if (anyNA(found)) {
    lose_workers(pool, which(is.na(found)))
  }
  replies <- replies[found]
  for (i in seq_along(replies)) {
    for (warning in replies[[i]]$warnings) {
      if (!warning$message %in% pool$warned) {
        pool$warned <- c(pool$warned, warning$message)
        warning(structure(list(message = warning$message), class = warning$class))
      }
    }
    error <- replies[[i]]$error
    if (!is.null(error)) {
      own <- grep("^fastgam_error_", error$class, value = TRUE)
      class <- sub("^fastgam_error_", "", c(own, "worker")[1])
      abort(class, "%s\nThis was on %s.", error$message, worker_label(pool, i))
    }
  }
  pool$poll()
  lapply(replies, function(reply) reply$value)
}

# The list of each process's `fun(store, ...)`. `fun` must be a function of this package, since any
# other would take its environment along.
ask_workers <- function(pool, fun, ...) {
  if (is.null(pool$cluster)) {
    return(list(fun(pool$store, ...)))
  }
  collect_replies(pool, rep(list(pack(list(fun = fun, arguments = list(...)))), pool$size))
}

# The same for `fun(store, item, ...)`, with one of the `items` for each process, or NULL.
deal_to_workers <- function(pool, fun, items, ...) {
  if (is.null(pool$cluster)) {
    return(list(fun(pool$store, items[[1]], ...)))
  }
  collect_replies(
    pool,
    lapply(items[seq_len(pool$size)], function(item) {
      pack(list(fun = fun, arguments = list(item, ...)))
    })
  )
}

# The same when item i is for worker i alone. mirai cannot address one, so each gets them all.
tell_workers <- function(pool, fun, items) {
  if (!inherits(pool$cluster, "miraiCluster")) {
    return(deal_to_workers(pool, fun, items))
  }
  ask_workers(pool, on_own_item, fun, stats::setNames(items, pool$workers))
}

on_own_item <- function(store, fun, items) fun(store, items[[worker_name()]])
