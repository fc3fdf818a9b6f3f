# Small tools for lists.

# Each item's element `name`.
pluck <- function(items, name) lapply(items, .subset2, name)

labels_of <- function(items) vapply(items, .subset2, "", "label")

# lapply() over `names`, which name the results.
for_names <- function(names, fun, ...) lapply(stats::setNames(nm = names), fun, ...)

compact <- function(x) x[!vapply(x, is.null, NA)]

add_up <- function(values) Reduce(`+`, values)

largest <- function(values) max(unlist(values))

# Binds the `fit` of each of several results, and likewise any `se.fit`.
bind_each <- function(results, bind) do.call(Map, c(list(bind), results))

# At most `pieces` runs of consecutive numbers, from 1 to `n`.
split_evenly <- function(n, pieces) {
  ends <- unique(round(seq(0, n, length.out = pieces + 1)))
  Map(seq, ends[-length(ends)] + 1, ends[-1])
}
