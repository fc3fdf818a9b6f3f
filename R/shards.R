#' Data larger than memory, or than one machine
#'
#' [fastgam()] and [predict.fastgam()] take data in shards, and `fastgam()` can hand them to the
#' workers of a cluster. The model is the one that all the rows would give in one data frame,
#' however they are divided. A fit to shards keeps no rows: see [fastgam_rowless].
#'
#' @section Sources:
#' `data` may be
#'
#' * a list of shards, each a data frame or a function of no arguments that returns one;
#' * an Arrow dataset, table or query, as from `arrow::open_dataset()` on Parquet or CSV files.
#'
#' Only the model's columns are read, and each shard is read once. Rows are kept in memory up to
#' half of `memory_mb` in [fastgam_control()]. The others are streamed on each pass from scratch
#' files, which take up to 8 bytes a value in the folder `scratch` and vanish with the fit.
#'
#' The variables, `weights`, `offset` and `subset` must come from the shards' columns. They may use
#' constants and functions from the workspace, `poly()` and its like, and summaries such as
#' `mean(x)`. Anything else that depends on other rows, such as `rank(x)` or `cut(x, 5)`, is an
#' error. `subset` must be a condition, and `na.action` must drop incomplete rows or fail.
#'
#' Text has its levels sorted. A factor takes its levels from a shard that has them all. If none
#' has, they are sorted where each shard's are, and otherwise come as they appear; for an ordered
#' factor that is an error.
#'
#' @section Knots:
#' Knots are exact if the term's columns can be sorted in the other half of `memory_mb`: by default
#' up to 44 million rows for one variable, and 9 million for two. They are also exact for P-splines
#' and B-splines, and for a variable with under 131,072 distinct values. Otherwise they come from a
#' sample of that many distinct values, which depends on neither the shards nor the order of the
#' rows. Beyond 11 million rows, constants such as `poly()`'s come from evenly spaced rows. The
#' fit's `approximated` lists the terms and variables concerned. Everything else uses every row.
#'
#' @section Clusters:
#' `cluster` comes from [parallel::makeCluster()] or `mirai::make_cluster()`. Its workers need the
#' same version of fastgam, and must have loaded any other package whose basis the model uses.
#'
#' Each worker calls its own shard functions, and reads its own share of local Parquet files, which
#' it must find at the same paths. Other Arrow data are read by the calling process and dealt out. A
#' data frame is split once, and gives a fit with rows. Workers then return sums. To place the
#' knots of one variable they send about two bytes a value, and for several the columns themselves.
#'
#' `threads` is for each worker; by default those on one host share its cores. `device = "auto"` is
#' the CPU. With `"cuda"` the workers on a host take its GPUs in turn, and one that has already used
#' a GPU stays with it.
#'
#' @section Faults:
#' A shard that cannot be read, or whose columns differ from the others', is an error of class
#' `fastgam_error_shard` that names it. A lost worker is one of class `fastgam_error_worker`.
#' However a fit ends, the workers drop its rows and the cluster can be used again. An interrupt
#' takes effect when the workers finish their current pass.
#'
#' @seealso `vignette("shards")`
#' @examples
#' shards <- split(airquality, airquality$Month)
#' fit <- fastgam(Ozone ~ s(Wind) + s(Temp), Gamma("log"), shards)
#' AIC(fit)
#' head(predict(fit, shards, type = "response"))
#' @name fastgam_shards
NULL
