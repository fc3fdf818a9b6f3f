# Where shards come from. A shard is its `label`, for messages, and one of
#   data     a data frame, or a function that returns one
#   file     a Parquet file, with the `groups` of rows to read
#   reader   a function for the next batch of an Arrow scan, which only this process can call

is_shard <- function(x) is.data.frame(x) || is.function(x)

# A list of variables is data too, and may have a function or a data frame among them.
is_shard_source <- function(data) {
  if (inherits(data, arrow_classes)) {
    return(TRUE)
  }
  if (!is.list(data) || is.data.frame(data) || length(data) == 0) {
    return(FALSE)
  }
  shards <- vapply(data, is_shard, NA)
  all(shards) || (any(shards) && is.null(names(data)))
}

# A frame with the source's column names, for a formula that has a `.`.
source_heading <- function(data, formula) {
  if (!"." %in% unlist(lapply(c(formula), all.vars))) {
    return(NULL)
  }
  names <- names(if (inherits(data, arrow_classes)) data else Find(is.data.frame, data))
  if (is.null(names)) {
    abort("formula", "`.` cannot stand for the columns of shards that are functions. Name them.")
  }
  list2DF(for_names(names, function(name) numeric()))
}

# Rows to a batch: enough to outweigh the cost of handling one.
batch_rows <- 2^20

# `wanted` are the names of the columns to read, where the source has them.
list_shards <- function(data, wanted, workers = 1) {
  if (inherits(data, arrow_classes)) {
    return(arrow_shards(data, wanted, workers))
  }
  labels <- sprintf("shard %d", seq_along(data))
  named <- nzchar(names(data) %||% character(length(data)))
  labels[named] <- sprintf("%s (`%s`)", labels[named], names(data)[named])
  unname(Map(listed_shard, data, labels, list(wanted)))
}

listed_shard <- function(data, label, wanted) {
  if (!is.null(data) && !is_shard(data)) {
    abort(
      "shard",
      "A shard must be a data frame or a function that returns one, but %s is a %s.",
      label,
      class(data)[1]
    )
  }
  list(label = label, data = if (is.data.frame(data)) wanted_columns(data, wanted) else data)
}

wanted_columns <- function(data, wanted) {
  as_frame(as.list(data)[intersect(wanted, names(data))], nrow(data))
}

reading <- function(label, code) explaining("shard", paste("Could not read", label), code)

# The `wanted` columns of a shard, or NULL when a reader has no more.
read_shard <- function(shard, wanted, size = batch_rows) {
  data <- reading(shard$label, {
    if (!is.null(shard$reader)) {
      shard$reader(size)
    } else if (!is.null(shard$file)) {
      with_parquet(shard$file, function(reader) {
        columns <- which(names(reader$GetSchema()) %in% wanted)
        from_arrow(reader$ReadRowGroups(shard$groups, columns - 1))
      })
    } else if (is.function(shard$data)) {
      shard$data()
    } else {
      shard$data
    }
  })
  if (inherits(data, "ArrowTabular")) {
    data <- reading(shard$label, from_arrow(data[intersect(wanted, names(data))]))
  }
  if (is.null(data) && !is.function(shard$data)) {
    return(NULL)
  }
  if (!is.data.frame(data)) {
    abort(
      "shard",
      "The function of %s returned a %s, not a data frame.",
      shard$label,
      class(data)[1]
    )
  }
  data <- wanted_columns(data, wanted)
  wide <- vapply(data, inherits, NA, "integer64")
  data[wide] <- lapply(data[wide], as.double)
  data
}
