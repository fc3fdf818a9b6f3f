# The processes that hold a fit's shards: this one, or a cluster's workers. Each has a store (see
# R/shard-store.R), and a request is a function that every one of them applies to its own.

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
        # Freeing the rows takes a while, so those that answer do it together.
        pool$cluster <- pool$cluster[vapply(seq_len(pool$size), settle_node, NA, pool = pool)]
        pool$size <- length(pool$cluster)
        exchange(pool, rep(list(pool$key), pool$size), dismiss)
      }
    })
    if (!is.null(pool$restore_delay)) pool$restore_delay()
  }
}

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
  pluck(replies, "value")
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
