# Work that cannot fit in memory is refused before it starts.

# In bytes: the machine's, or R's own limit if that is lower.
memory_limit <- function() min(.Call(ffi_physical_memory), mem.maxVSize() * 2^20)

format_bytes <- function(bytes) {
  sprintf("%s GB", format(signif(bytes / 2^30, 2), big.mark = ",", scientific = FALSE))
}

check_memory <- function(bytes, what, advice) {
  limit <- memory_limit()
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

# A fit holds about this many matrices over its dense columns at once.
dense_bytes <- function(columns) 8 * 20 * columns^2

# `columns` are those of each term. Those that are `repeated` are so for each of `count` levels.
check_fit_memory <- function(columns, labels, repeated = FALSE, count = 0) {
  repeated <- rep_len(repeated, length(columns))
  # The exact Hessian takes a matrix for each smoothing parameter.
  of_levels <- 8 * (6 + length(columns)) * count * sum(columns[repeated]) * sum(columns)
  widest <- which.max(columns)
  blame <- sprintf("`%s` has %.0f dense columns", labels[widest], columns[widest])
  if (repeated[widest]) {
    blame <- sprintf(
      "`%s` has %.0f columns for each of %d levels",
      labels[widest],
      columns[widest],
      count
    )
  } else if (of_levels > dense_bytes(sum(columns))) {
    blame <- sprintf("%s, and each meets the %d levels of `%s`", blame, count, labels[repeated][1])
  }
  check_memory(dense_bytes(sum(columns)) + of_levels, "The model", paste0(blame, "."))
}
