# What a cluster's worker runs: it keeps a store for each fit, and serves requests on it.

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

dismiss <- function(key) {
  if (!is.null(stores[[key]]$restore_delay)) {
    stores[[key]]$restore_delay()
  }
  close_store(stores[[key]])
  rm(list = intersect(key, names(stores)), envir = stores)
  NULL
}

dismiss_daemon <- function(key) {
  dismiss(key)
  identify_daemon()
}

identify_daemon <- function() list(name = worker_name())
