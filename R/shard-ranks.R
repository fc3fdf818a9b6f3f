# distinct_values() for sharded rows. Each process sorts its own share of the column, and this one
# ranks the values from the cells of a grid that they occupy: see src/basis/census.h.

# The ascending distinct values of `x - shift`, which are the first `count` of the `values`. They
# overwrite the `spent` values of an earlier call, which nothing else may hold.
sorted_distinct <- function(x, threads, shift = 0, spent = NULL) {
  .Call(ffi_sorted_distinct, as.double(x), shift, threads, spent)
}

sharded_distinct_values <- function(rows, name, choose, shift, extra) {
  pool <- rows$pool
  outlines <- ask_workers(pool, sort_share, name, shift, extra)
  counts <- vapply(outlines, function(outline) outline$count, 0)
  if (all(counts <= outline_size)) {
    all <- sorted_distinct(unlist(pluck(outlines, "values")), 1)
    return(list(values = all$values[choose(all$count)], count = all$count))
  }
  if (sum(counts > 0) == 1) {
    ranks <- choose(sum(counts))
    return(list(values = unlist(ask_workers(pool, share_at, ranks)), count = sum(counts)))
  }
  grid <- lay_grid(outlines[counts > 0])
  census <- take_census(rows, grid)
  count <- sum(census$sizes)
  list(values = values_at_ranks(rows, census, as.double(choose(count))), count = count)
}

cells_to_a_block <- 2^16

# The `sizes` of the blocks in distinct values, and the code of those that are `crowded`. The codes
# come about 6 MB at a time, since R answers larger arrivals with full garbage collections.
take_census <- function(rows, grid) {
  count <- grid$blocks * (length(grid$breaks) - 1)
  runs <- lapply(split_evenly(count, ceiling(count / 10000)), function(run) {
    ends <- range(run) - 1L
    codes <- ask_workers(rows$pool, encode_share, ends, if (ends[1] == 0) grid)
    found <- .Call(ffi_take_census, codes, rows$threads)
    list(alone = found$alone, crowded = found$crowded + ends[1] * cells_to_a_block)
  })
  each <- function(name) unlist(pluck(runs, name))
  crowded <- .Call(ffi_encode_cells, grid, values_in_cells(rows, each("crowded")))
  list(sizes = as.double(each("alone")) + .Call(ffi_block_sizes, crowded), crowded = crowded)
}

values_in_cells <- function(rows, cells) {
  sorted_distinct(unlist(ask_workers(rows$pool, share_in, cells)), rows$threads)
}

# Finds the blocks in which the ranks fall, then the cells, and then the values.
values_at_ranks <- function(rows, census, ranks) {
  if (length(ranks) == 0) {
    return(numeric())
  }
  before <- c(0, cumsum(census$sizes))
  own <- findInterval(ranks - 1, before) - 1L
  blocks <- sort(unique(own))
  picked <- match(own, blocks) - 1L
  places <- .Call(
    ffi_find_ranks,
    ask_workers(rows$pool, share_blocks, blocks),
    .Call(ffi_pick_blocks, census$crowded, blocks),
    picked,
    as.integer(ranks - 1 - before[own + 1]),
    rows$threads
  )
  wanted <- places[1, ] + (own - picked) * cells_to_a_block
  cells <- sort(unique(wanted))
  sizes <- places[2, match(cells, wanted)]
  starts <- (cumsum(sizes) - sizes)[match(wanted, cells)]
  values_in_cells(rows, cells)$values[starts + places[3, ] + 1]
}

# Segments with about as many values each, and a block for every 256 values. Then one value in 300
# has company in its cell.
lay_grid <- function(outlines) {
  values <- unlist(pluck(outlines, "values"))
  weights <- unlist(lapply(outlines, function(outline) {
    rep(outline$count / length(outline$values), length(outline$values))
  }))
  ordering <- order(values)
  total <- sum(weights)
  shares <- seq(0, total, length.out = min(ceiling(total / 4096), outline_size) + 1)
  inner <- findInterval(shares[-length(shares)], cumsum(weights[ordering])) + 1
  breaks <- unique(c(values[ordering[inner]], max(values)))
  list(breaks = breaks, blocks = ceiling(total / (length(breaks) - 1) / 256))
}

# The mean, rounded as that of all the rows in one place would be.
sharded_mean <- function(rows, name) {
  .Call(ffi_divided_sum, unlist(over_parts(rows$pool, share_of_mean, name, rows$n)), 1, 1)[1]
}

# The workers' side ----------------------------------------------------------------------------

outline_size <- 1024

# Keeps the sorted share, and returns its `count` with evenly spaced `values` from it.
sort_share <- function(store, name, shift, extra) {
  pieces <- c(if (!is.null(extra)) list(extra), lapply(store$parts, column_values, name))
  x <- if (length(pieces) == 1) pieces[[1]] else unlist(pieces, use.names = FALSE)
  store$sorted <- sorted_distinct(x, store$session$threads, shift, store$sorted$values)
  lapply(store$parts, put_away)
  count <- store$sorted$count
  list(count = count, values = store$sorted$values[spread_positions(count, outline_size)])
}

# The code of the blocks between two `ends`. The first request brings the `grid`.
encode_share <- function(store, ends, grid) {
  if (!is.null(grid)) {
    store$sorted$code <- .Call(ffi_encode_cells, grid, store$sorted)
  }
  share_blocks(store, ends[1]:ends[2])
}

share_blocks <- function(store, blocks) .Call(ffi_pick_blocks, store$sorted$code, blocks)

share_at <- function(store, ranks) if (store$sorted$count > 0) store$sorted$values[ranks]

share_in <- function(store, cells) {
  .Call(ffi_values_in_cells, store$sorted, store$sorted$code, cells)
}

share_of_mean <- function(part, name, n) {
  .Call(ffi_divided_sum, column_values(part, name), n, part$threads)
}
