# Prediction for a source of shards, a batch at a time.

# `predict_batch(data)` is predict() on a data frame.
predict_shards <- function(object, source, sink, columns, predict_batch) {
  if (is.data.frame(source)) {
    source <- list(source)
  }
  if (!is_shard_source(source)) {
    abort("argument", "With a `sink`, `newdata` must be a data frame, shards or Arrow data.")
  }
  if (!is.null(columns) && (!is.character(columns) || is.null(sink))) {
    abort("argument", "`columns` must be the names of columns to pass to a `sink`.")
  }
  wanted <- union(all.vars(stats::delete.response(object$terms)), columns)
  writer <- if (is.character(sink)) parquet_writer(sink)
  if (!is.null(sink) && is.null(writer) && !is.function(sink)) {
    abort("argument", "`sink` must be a function or the path of a folder.")
  }
  on.exit(if (!is.null(writer)) writer$abandon())
  results <- list()
  count <- 0
  each_batch(source, wanted, function(data, label) {
    result <- in_shard(label, {
      absent <- setdiff(columns, names(data))
      if (length(absent) > 0) {
        abort("newdata", "%s was not found in `newdata`.", quoted(absent))
      }
      predict_batch(data)
    })
    if (is.null(sink)) {
      results[[length(results) + 1]] <<- number_rows(result, count)
    } else {
      (writer$write %||% sink)(prediction_table(result, data[columns]))
    }
    count <<- count + nrow(data)
  })
  if (!is.null(sink)) {
    if (!is.null(writer)) {
      writer$finish()
    }
    return(invisible(count))
  }
  if (count == 0) {
    abort("newdata", "The shards in `newdata` have no rows.")
  }
  bind_predictions(results)
}

each_batch <- function(source, wanted, visit) {
  for (shard in list_shards(source, wanted)) {
    while (!is.null(data <- read_shard(shard, wanted))) {
      if (nrow(data) > 0) {
        visit(data, shard$label)
      }
      if (is.null(shard$reader)) break
    }
  }
}

# Names the rows by their places in the whole source.
number_rows <- function(result, before) {
  if (is.list(result)) {
    result[] <- lapply(result, number_rows, before)
    return(result)
  }
  places <- as.double(if (is.matrix(result)) rownames(result) else names(result)) + before
  # Whole numbers become text only if the names are read.
  labels <- if (all(places <= .Machine$integer.max)) as.character(as.integer(places))
  if (is.matrix(result)) `rownames<-`(result, labels) else `names<-`(result, labels)
}

bind_predictions <- function(results) {
  first <- results[[1]]
  if (is.list(first)) {
    first[] <- lapply(names(first), function(name) bind_predictions(pluck(results, name)))
    return(first)
  }
  bound <- if (is.matrix(first)) do.call(rbind, results) else unlist(results)
  for (name in setdiff(names(attributes(first)), c("dim", "dimnames", "names"))) {
    attr(bound, name) <- attr(first, name)
  }
  if (!is.null(attr(first, "model.offset"))) {
    attr(bound, "model.offset") <- bind_offsets(lapply(results, attr, "model.offset"))
  }
  bound
}

# A lone 0 stands for no offset, and a list has an entry for each linear predictor.
bind_offsets <- function(offsets) {
  if (is.list(offsets[[1]])) {
    return(bind_each(offsets, function(...) bind_offsets(list(...))))
  }
  if (all(vapply(offsets, identical, NA, 0))) 0 else unlist(offsets)
}

# The `carried` columns, then `fit` and any `se.fit`. A matrix gives a column for each of its own.
prediction_table <- function(result, carried) {
  parts <- if (is.list(result)) result else list(fit = result)
  first <- parts[[1]]
  if (NROW(first) < nrow(carried)) {
    kept <- as.integer(if (is.matrix(first)) rownames(first) else names(first))
    carried <- as_frame(lapply(carried, take_rows, kept), length(kept))
  }
  columns <- Map(parts, names(parts), f = function(x, name) {
    if (!is.matrix(x)) {
      return(stats::setNames(list(as.vector(x)), name))
    }
    stats::setNames(matrix_columns(x), paste(name, colnames(x) %||% seq_len(ncol(x)), sep = "."))
  })
  columns <- unlist(unname(columns), recursive = FALSE)
  clashes <- intersect(names(carried), names(columns))
  if (length(clashes) > 0) {
    abort("argument", "`columns` has %s, which is also a column of the result.", quoted(clashes))
  }
  as_frame(c(as.list(carried), columns), NROW(first))
}

# Writes numbered files, and removes them again unless it is told that all are written.
parquet_writer <- function(folder) {
  if (length(folder) != 1 || is.na(folder)) {
    return(NULL)
  }
  if (!requireNamespace("arrow", quietly = TRUE)) {
    abort("argument", "Writing predictions to a folder needs the arrow package.")
  }
  if (length(list.files(folder, all.files = TRUE, no.. = TRUE)) > 0) {
    abort("argument", "The `sink` folder `%s` is not empty.", folder)
  }
  if (!dir.exists(folder) && !dir.create(folder, showWarnings = FALSE, recursive = TRUE)) {
    abort("argument", "The `sink` folder `%s` could not be created.", folder)
  }
  folder <- normalizePath(folder)
  files <- character()
  list(
    write = function(table) {
      file <- file.path(folder, sprintf("part-%08d.parquet", length(files) + 1))
      files <<- c(files, file)
      explaining("sink", sprintf("Could not write `%s`", file), arrow::write_parquet(table, file))
    },
    finish = function() files <<- character(),
    abandon = function() unlink(files, expand = FALSE)
  )
}
