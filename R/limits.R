# Work that is past a stated limit, or cannot fit in memory, is refused before it starts.

# Stated in ?fastgam.
limits <- list(
  columns = 10000,
  knots = 20000,
  margins = 8,
  categories = 64,
  predictors = 32,
  operations = 20000
)

# In bytes: the machine's memory, or any lower limit on the process, on its container or on R.
memory_limit <- function() {
  files <- file.path("/sys/fs/cgroup", c("memory.max", "memory/memory.limit_in_bytes"))
  container <- unlist(lapply(files[file.access(files, 4) == 0], readLines))
  min(.Call(ffi_memory_limit), as.double(setdiff(container, "max")), mem.maxVSize() * 2^20)
}

format_bytes <- function(bytes) {
  sprintf("%s GB", format(signif(bytes / 2^30, 2), big.mark = ",", scientific = FALSE))
}

check_memory <- function(bytes, what, advice) {
  # Any machine that runs R has this much, so small jobs need not ask.
  limit <- if (bytes > 2^26) memory_limit() else Inf
  if (bytes > limit) {
    abort(
      "memory",
      "%s needs about %s of memory, and there is %s.\n%s",
      what,
      format_bytes(bytes),
      format_bytes(limit),
      advice
    )
  }
}

check_matrix_memory <- function(rows, columns, what, advice) {
  check_memory(8 * rows * columns, sprintf("%s, %.0f by %.0f,", what, rows, columns), advice)
}

# A fit holds about this many matrices over its dense columns at once.
dense_bytes <- function(columns) 8 * 20 * columns^2

# R grows its heap by a fifth at a time, each with a full collection, so a wide model's matrices
# would set off a dozen. Asking once for room that is never touched leaves one.
make_room <- function(columns) {
  if (columns > 700) {
    .Call(ffi_make_room, 0.8 * dense_bytes(columns))
    gc(verbose = FALSE, full = FALSE)
  }
}

# `columns` are those of each term. Those that are `repeated` are so for each of `count` levels.
check_fit_memory <- function(columns, labels, repeated = FALSE, count = 0) {
  repeated <- rep_len(repeated, length(columns))
  # The exact Hessian takes a matrix for each smoothing parameter.
  of_levels <- 8 * (6 + length(columns)) * count * sum(columns[repeated]) * sum(columns)
  dense <- dense_bytes(sum(columns))
  blame <- function(widest) {
    size <- sprintf("`%s` has %.0f", labels[widest], columns[widest])
    if (repeated[widest]) {
      return(sprintf("%s columns for each of %d levels.", size, count))
    }
    meeting <- sprintf(", and each meets the %d levels of `%s`", count, labels[repeated][1])
    paste0(size, " dense columns", if (of_levels > dense) meeting, ".")
  }
  check_memory(dense + of_levels, "The model", blame(which.max(columns)))
}

# Refuses a model too large for dense p x p algebra before anything of that size is made.
check_size <- function(columns, labels, n_margins = 1) {
  if (any(n_margins > limits$margins)) {
    abort(
      "limit",
      "`%s` involves more than %d variables.",
      labels[which.max(n_margins)],
      limits$margins
    )
  }
  if (sum(columns) > limits$columns) {
    abort(
      "limit",
      paste(
        "The model needs %.0f columns or more, and the limit is %d. `%s` alone needs %.0f.",
        "The fit would take about %s of memory.",
        sep = "\n"
      ),
      sum(columns),
      limits$columns,
      labels[which.max(columns)],
      max(columns),
      format_bytes(dense_bytes(sum(columns)))
    )
  }
  if (length(columns) > 0) {
    check_fit_memory(columns, labels)
  }
}

# How many columns a term will have, or fewer, before anything of it is built.
least_columns <- function(spec, rows) {
  counts <- function(names) vapply(.subset(rows$frame, names), nlevels, 0)
  of_margin <- function(margin) {
    name <- basis_name(margin)
    levels <- if (name %in% c("re", "mrf", "fs", "sz")) counts(margin$term) else 0
    curved <- name != "re" && any(levels == 0)
    prod(levels[levels > 0], if (curved) basis_size(margin, 1)^if (name == "ad") margin$dim else 1)
  }
  prod(vapply(spec[["margin"]] %||% list(spec), of_margin, 0), max(counts(spec$by), 1))
}

# The terms of a `grouping` count only one level's columns.
check_spec_sizes <- function(specs, rows, grouping = NULL) {
  whole <- vapply(specs, least_columns, 0, rows)
  labels <- labels_of(specs)
  columns <- replace(whole, grouping$terms, whole[grouping$terms] / grouping$count)
  check_size(columns, labels, vapply(specs, function(spec) spec$dim + (spec$by != "NA"), 0))
  if (!is.null(grouping)) {
    check_fit_memory(columns, labels, grouping$terms, grouping$count)
    if (sum(whole) <= grouping$dense_up_to) {
      # Only the results are dense, which is about half of a dense fit's matrices.
      check_memory(dense_bytes(sum(whole)) / 2, "The fit", "Lower `dense_up_to`.")
    }
  }
}
