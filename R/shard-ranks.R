# distinct_values() for sharded rows. Each process sorts its own share of the column, and this one
# ranks the values from the cells of a grid that they occupy: see src/basis/census.h.

# The ascending distinct values of `x - shift`, which are the first `count` of the `values`.
sorted_distinct <- function(x, threads, shift = 0) {
  .Call(ffi_sorted_distinct, as.double(x), shift, threads)
}

sharded_distinct_values <- function(rows, name, choose, shift, extra) {
  pool <- rows$pool
  outlines <- ask_workers(pool, sort_share, name, shift, extra)
  counts <- vapply(outlines, function(outline) outline$count, 0)
  if (all(counts <= outline_size)) {
    all <- sorted_distinct(unlist(lapply(outlines, function(outline) outline$values)), 1)
    return(list(values = all$values[choose(all$count)], count = all$count))
  }
  if (sum(counts > 0) == 1) {
    ranks <- choose(sum(counts))
    values <- fetch_places(pool, lapply(counts, function(own) if (own > 0) ranks))
    return(list(values = values, count = sum(counts)))
  }
  grid <- lay_grid(outlines[counts > 0])
  census <- .Call(ffi_take_census, grid, ask_workers(pool, encode_share, grid), rows$threads)
  crowded <- sorted_distinct(fetch_places(pool, census$crowded), rows$threads)
  sizes <- .Call(ffi_count_blocks, grid, crowded, census$alone)
  count <- as.double(sum(sizes))
  list(values = values_at_ranks(rows, grid, sizes, choose(count)), count = count)
}

# Segments with about as many values each, and 512 cells for each value of an average share. Then a
# cell costs 11 bits, and with eight shares one value in 70 has company.
lay_grid <- function(outlines) {
  values <- unlist(lapply(outlines, function(outline) outline$values))
  weights <- unlist(lapply(outlines, function(outline) {
    rep(outline$count / length(outline$values), length(outline$values))
  }))
  ordering <- order(values)
  total <- sum(weights)
  shares <- seq(0, total, length.out = min(ceiling(total / 4096), outline_size) + 1)
  inner <- findInterval(shares[-length(shares)], cumsum(weights[ordering])) + 1
  breaks <- unique(c(values[ordering[inner]], max(values)))
  list(breaks = breaks, blocks = ceiling(total / length(outlines) / (length(breaks) - 1) / 8))
}

# The shares' values at a vector of `places` for each.
fetch_places <- function(pool, places) unlist(tell_workers(pool, share_at, places))

# Fetches the blocks in which the ranks fall. `sizes` are the numbers of distinct values in each.
values_at_ranks <- function(rows, grid, sizes, ranks) {
  if (length(ranks) == 0) {
    return(numeric())
  }
  ends <- cumsum(sizes)
  own <- findInterval(ranks - 1, ends) + 1L
  blocks <- sort(unique(own))
  found <- sorted_distinct(unlist(ask_workers(rows$pool, share_in, grid, blocks)), rows$threads)
  found$values[cumsum(sizes[blocks])[match(own, blocks)] - (ends[own] - ranks)]
}

# The mean, rounded as that of all the rows in one place would be.
sharded_mean <- function(rows, name) {
  .Call(ffi_divided_sum, unlist(over_parts(rows$pool, share_of_mean, name, rows$n)), 1, 1)[1]
}

# The workers' side ----------------------------------------------------------------------------

outline_size <- 2048

# Keeps the sorted share, and returns its `count` with evenly spaced `values` from it.
sort_share <- function(store, name, shift, extra) {
  store$sorted <- NULL
  pieces <- c(if (!is.null(extra)) list(extra), lapply(store$parts, column_values, name))
  x <- if (length(pieces) == 1) pieces[[1]] else unlist(pieces, use.names = FALSE)
  store$sorted <- sorted_distinct(x, store$session$threads, shift)
  lapply(store$parts, put_away)
  count <- store$sorted$count
  list(count = count, values = store$sorted$values[spread_positions(count, outline_size)])
}

encode_share <- function(store, grid) .Call(ffi_encode_cells, grid, store$sorted)

share_at <- function(store, places) store$sorted$values[places]

share_in <- function(store, grid, blocks) {
  edges <- matrix(.Call(ffi_block_starts, grid, store$sorted, c(rbind(blocks - 1L, blocks))), 2)
  store$sorted$values[sequence(edges[2, ] - edges[1, ], edges[1, ] + 1L)]
}

share_of_mean <- function(part, name, n) {
  .Call(ffi_divided_sum, column_values(part, name), n, part$threads)
}
