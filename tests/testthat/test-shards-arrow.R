skip_if_not_installed("arrow")

# Writes each data frame as a file, and returns the folder.
local_files <- function(frames, write = arrow::write_parquet, envir = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = envir)
  for (i in seq_along(frames)) {
    write(frames[[i]], file.path(folder, sprintf("part-%d", i)))
  }
  folder
}

d <- simulate_data(3000, binomial())
d <- d[order(d$g), ]
d$day <- as.Date("2020-01-01") + round(300 * d$v)
pieces <- lapply(list(1:10, integer(), 11:1200, 1201:3000), function(i) droplevels(d[i, ]))
formula <- y ~ g + s(x) + s(day, k = 5)
whole <- fastgam(formula, binomial(), d)

test_that("Parquet and CSV datasets, tables and readers give the in-memory fit", {
  in_groups <- function(x, file) arrow::write_parquet(x, file, chunk_size = 500)
  parquet <- arrow::open_dataset(local_files(pieces[-2], in_groups))
  csv <- arrow::open_dataset(local_files(pieces[-2], arrow::write_csv_arrow), format = "csv")
  partitioned <- withr::local_tempdir()
  arrow::write_dataset(d, partitioned, partitioning = "g")
  sources <- list(parquet, csv, arrow::open_dataset(partitioned), arrow::as_arrow_table(d))
  for (data in sources) {
    expect_same_fit(fastgam(formula, binomial(), data, control = streaming()), whole, d)
  }
  expect_same_fit(fastgam(formula, binomial(), arrow::as_record_batch_reader(parquet)), whole, d)
  for (kind in cluster_kinds) {
    cluster <- local_cluster(kind)
    for (data in sources[1:2]) {
      expect_same_fit(fastgam(formula, binomial(), data, cluster = cluster, threads = 1), whole, d)
    }
  }
})

test_that("a query is filtered, computed, joined and sorted before it is used", {
  skip_if_not_installed("dplyr")
  dataset <- arrow::open_dataset(local_files(pieces[-2]))
  query <- dplyr::mutate(dplyr::filter(dataset, z > 0.3), r = x * 2)
  rows <- transform(d[d$z > 0.3, ], r = x * 2)
  fit <- fastgam(y ~ s(r), binomial(), query)
  expect_same_fit(fit, fastgam(y ~ s(r), binomial(), rows), rows)
  expect_equal(unname(predict(fit, query)), unname(predict(fit, rows)))
  expect_equal(
    unname(predict(fit, dplyr::arrange(query, u))),
    unname(predict(fit, rows[order(rows$u), ]))
  )
  extra <- data.frame(w = 1:3, r = c(5, 1, 2))
  joined <- fastgam(y ~ r, binomial(), dplyr::left_join(dataset[c("y", "w")], extra, by = "w"))
  expect_equal(coef(joined), coef(fastgam(y ~ r, binomial(), merge(d, extra))))
})

test_that("an empty file is harmless, and large integers are numbers", {
  large <- lapply(pieces, function(piece) {
    table <- arrow::as_arrow_table(piece[c("y", "x")])
    table$stamp <- arrow::Array$create(round(piece$u * 1e12))$cast(arrow::int64())
    table
  })
  fit <- fastgam(y ~ s(x) + stamp, binomial(), arrow::open_dataset(local_files(large)))
  rows <- transform(d, stamp = round(u * 1e12))
  expect_same_fit(fit, fastgam(y ~ s(x) + stamp, binomial(), rows), rows)
})

test_that("a file that is damaged or differs is named", {
  fails <- function(folder, message, ...) {
    expect_error(
      fastgam(y ~ s(x), binomial(), arrow::open_dataset(folder, ...)),
      message,
      class = "fastgam_error_shard"
    )
  }
  damaged <- local_files(pieces[3:4])
  writeLines("not Parquet", file.path(damaged, "part-2"))
  fails(damaged, "part-2")
  as_text <- list(d, transform(d, x = paste(x, "m")))
  fails(local_files(as_text), "`x` is text or a factor in the file `.*part-2`")
  fails(local_files(list(d, d[c("y", "z")])), "`x` is in .* but not in the file `.*part-2`")
  fails(local_files(as_text, arrow::write_csv_arrow), "part-2", format = "csv")
  fails(local_files(list(d, d[c("y", "z")]), arrow::write_csv_arrow), "`x`.*part-2", format = "csv")
})

test_that("predictions are written by batches, all or none", {
  dataset <- arrow::open_dataset(local_files(pieces[-2]))
  folder <- file.path(withr::local_tempdir(), "scores")
  predict(whole, dataset, type = "response", sink = folder, columns = "u")
  written <- do.call(rbind, lapply(list.files(folder, full.names = TRUE), arrow::read_parquet))
  expect_equal(as.data.frame(written), data.frame(u = d$u, fit = fitted(whole)))
  expect_error(
    predict(whole, dataset, sink = folder),
    "not empty",
    class = "fastgam_error_argument"
  )

  folder <- withr::local_tempdir()
  expect_error(predict(whole, list(d, d["x"]), sink = folder), class = "fastgam_error_newdata")
  expect_length(list.files(folder), 0)
})
