# Smooths with the same `id` share one basis, built on all their covariates, and their smoothing
# parameters.

spec_ids <- function(specs) vapply(specs, function(spec) as.character(spec$id %||% NA), "")

# The first specification of each id, with each later one's variables and label.
link_specs <- function(specs) {
  ids <- spec_ids(specs)
  for (i in which(duplicated(ids, incomparables = NA))) {
    own <- specs[[i]]
    spec <- specs[[match(ids[i], ids)]]
    if (spec$dim != own$dim) {
      abort(
        "term",
        "`%s` and `%s` share an `id`, so they need as many variables.",
        spec$label,
        own$label
      )
    }
    if (is.null(spec[["margin"]])) {
      spec["xt"] <- list(own$xt)
    }
    for (m in seq_along(spec[["margin"]])) {
      spec$margin[[m]]$term <- own$term[match(spec$margin[[m]]$term, spec$term)]
    }
    spec[c("term", "label", "by")] <- own[c("term", "label", "by")]
    specs[[i]] <- spec
  }
  specs
}

# Rows in memory with the variables of `group`, and any `others`.
group_rows <- function(spec, group, rows, others = NULL) {
  names <- c(unlist(lapply(group, function(member) member$term)), others)
  basis_rows(rows, names, spec$label, 96 * sum(vapply(rows$frame[names], NCOL, 0)))
}

# The covariates of `group`, and the columns of any that are matrices, laid end to end under the
# names that `spec` uses. As in gam(), only the distinct points count, unless few are repeated.
pooled_rows <- function(spec, group, rows) {
  rows <- group_rows(spec, group, rows)
  columns <- lapply(seq_along(spec$term), function(j) {
    parts <- lapply(group, function(member) rows$frame[[member$term[j]]])
    do.call(c, lapply(parts, function(x) if (is.factor(x)) x else as.double(x)))
  })
  if (length(unique(lengths(columns))) > 1) {
    abort(
      "term",
      "The variables of `%s` must all be vectors, or all matrices of one shape.",
      spec$label
    )
  }
  if (!any(vapply(columns, is.factor, NA))) {
    distinct <- if (length(columns) == 1) {
      list(distinct_values(new_rows(list(x = columns[[1]]), rows$threads), "x", seq_len)$values)
    } else {
      matrix_columns(sorted_distinct_rows(do.call(cbind, columns)))
    }
    if (length(distinct[[1]]) < 0.9 * length(columns[[1]])) columns <- distinct
  }
  new_rows(list2DF(stats::setNames(columns, spec$term)), rows$threads)
}
