# Where shards come from. A shard is its `label`, for messages, and one of
#   data     a data frame, or a function that returns one
#   file     a Parquet file, with the `groups` of rows to read
#   reader   a function for the next batch of an Arrow scan, which only this process can call

arrow_classes <- c("Dataset", "arrow_dplyr_query", "ArrowTabular", "RecordBatchReader")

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
  list2DF(lapply(stats::setNames(nm = names), function(name) numeric()))
}

# Rows to a batch: enough to outweigh the cost of handling one.
batch_rows <- 2^20

# `wanted` are the names of the columns to read, where the source has them.
list_shards <- function(data, wanted, workers = 1) {
  if (!inherits(data, arrow_classes)) {
    labels <- sprintf("shard %d", seq_along(data))
    named <- nzchar(names(data) %||% character(length(data)))
    labels[named] <- sprintf("%s (`%s`)", labels[named], names(data)[named])
    return(unname(Map(listed_shard, data, labels, list(wanted))))
  }
  wanted <- intersect(wanted, names(data))
  if (length(wanted) == 0) {
    abort(
      "data",
      "The Arrow data have none of the model's variables, only %s.",
      quoted(names(data))
    )
  }
  shards <- parquet_shards(data, wanted, workers)
  if (!is.null(shards)) {
    return(shards)
  }
  check_files(data, wanted)
  list(list(label = "the Arrow data", reader = scan_reader(data, wanted)))
}

# Arrow gives missing values for a column that a file lacks, which would quietly drop its rows.
check_files <- function(data, wanted) {
  while (inherits(data, "arrow_dplyr_query")) {
    used <- Filter(
      function(x) inherits(x, "Expression"),
      c(data$selected_columns[wanted], data$filtered_rows)
    )
    wanted <- unlist(lapply(used, function(expression) expression$field_names_in_expression()))
    data <- data$.data
  }
  if (!inherits(data, "FileSystemDataset")) {
    return()
  }
  labels <- sprintf("the file `%s`", data$files)
  headings <- Map(data$files, labels, f = function(file, label) {
    factory <- arrow::FileSystemDatasetFactory$create(data$filesystem, NULL, file, data$format)
    intersect(wanted, reading(label, names(factory$Inspect())))
  })
  check_same_columns(headings, labels)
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

as_frame <- function(columns, n = NROW(columns[[1]])) {
  structure(columns, class = "data.frame", row.names = .set_row_names(n))
}

reading <- function(label, code) explaining("shard", paste("Could not read", label), code)

with_parquet <- function(file, work) {
  input <- arrow::ReadableFile$create(file)
  on.exit(input$close())
  work(arrow::ParquetFileReader$create(input))
}

# Local Parquet files can be read a few row groups at a time, by any process. NULL for other data,
# and where the dataset adds to the files, by partitions or a schema of its own.
parquet_shards <- function(data, wanted, workers) {
  if (
    !inherits(data, "FileSystemDataset") ||
      !inherits(data$filesystem, "LocalFileSystem") ||
      data$format$type != "parquet" ||
      length(data$files) == 0
  ) {
    return(NULL)
  }
  labels <- sprintf("the file `%s`", data$files)
  schema <- reading(labels[1], with_parquet(data$files[1], function(reader) reader$GetSchema()))
  nested <- vapply(schema$fields, function(field) field$type$num_fields > 0, NA)
  if (any(nested) || !all(wanted %in% names(schema))) {
    return(NULL)
  }
  if (!schema[wanted]$Equals(data$schema[wanted])) {
    return(NULL)
  }
  sizes <- mapply(data$files, labels, FUN = function(file, label) {
    reading(label, with_parquet(file, function(reader) c(reader$num_rows, reader$num_row_groups)))
  })
  size <- min(batch_rows, ceiling(sum(sizes[1, ]) / workers))
  shards <- Map(data$files, labels, sizes[1, ], sizes[2, ], f = function(file, label, n, groups) {
    lapply(split_evenly(groups, ceiling(n / max(size, 1))), function(own) {
      list(label = label, file = file, groups = own - 1)
    })
  })
  unlist(unname(shards), recursive = FALSE)
}

# At most `pieces` runs of consecutive numbers, from 1 to `n`.
split_evenly <- function(n, pieces) {
  ends <- unique(round(seq(0, n, length.out = pieces + 1)))
  Map(seq, ends[-length(ends)] + 1, ends[-1])
}

# Arrow's scanner keeps the files' order. Only its query engine can sort, join or summarise.
scan_reader <- function(data, wanted) {
  planned <- inherits(data, "arrow_dplyr_query") &&
    (length(data$arrange_vars) > 0 || inherits(data$.data, "arrow_dplyr_query"))
  reader <- reading("the Arrow data", {
    if (inherits(data, "RecordBatchReader")) {
      data
    } else if (planned) {
      arrow::as_record_batch_reader(if (length(data$arrange_vars) > 0) data else data[, wanted])
    } else {
      arrow::Scanner$create(data, projection = wanted)$ToRecordBatchReader()
    }
  })
  function(size) {
    batches <- list()
    count <- 0
    while (count < size && !is.null(batch <- reader$read_next_batch())) {
      batches <- c(batches, list(batch[wanted]))
      count <- count + batch$num_rows
    }
    if (count > 0) from_arrow(do.call(arrow::Table$create, batches))
  }
}

# The columns are copied, so that R's collector sees their size and Arrow's memory can go at once.
from_arrow <- function(table) {
  before <- options(arrow.use_altrep = FALSE)
  on.exit(options(before))
  as.data.frame(table)
}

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
