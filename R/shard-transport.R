# Getting one round of messages to a cluster's workers and back, through faults and interrupts.
#
# A mirai cluster gives a message to whichever worker is next, and now and then gives one worker two
# of a round. So a worker is known by the name in its reply, and turns down a second message.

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
settle_node <- function(i, pool) {
  token <- basename(tempfile("token"))
  tryCatch(
    {
      reply <- parallel::clusterCall(pool$cluster[i], identity, token)[[1]]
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
