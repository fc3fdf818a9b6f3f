# Shards from Arrow's datasets, queries, tables and readers. R/shard-source.R says what a shard is.

arrow_classes <- c("Dataset", "arrow_dplyr_query", "ArrowTabular", "RecordBatchReader")

arrow_shards <- function(data, wanted, workers) {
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
