# The peers of benchmark.R, and the hand-over of a workload to those in Python (peers.py).

# Each peer's modes. pyGAM's `fixed` does not choose the smoothing parameters at all.
peer_modes <- list(
  discrete = "fREML",
  bam = "fREML",
  gam = "REML",
  gamfit = "REML",
  `mgcv-rust` = c("discrete_fREML", "fREML", "REML"),
  pygam = c("fixed", "gridsearch")
)
python_peers <- c("gamfit", "mgcv-rust", "pygam")

# The rows at which answers are compared. The data may be sorted.
compared_rows <- function(data, count) unique(round(seq(1, nrow(data), length.out = count)))

smooth_margins <- function(spec) {
  tensor <- inherits(spec, "tensor.smooth.spec")
  margins <- if (tensor) spec$margin else list(spec)
  basis <- sub(".smooth.spec", "", vapply(margins, class, ""), fixed = TRUE)
  k <- vapply(margins, `[[`, 0, "bs.dim")
  k[k < 0] <- if (spec$dim == 2) 30 else 10
  plain <- spec$by == "NA" && is.null(spec$id) && !isTRUE(spec$inter)
  if (plain && all(basis %in% c("tp", "cr", "ps", "cc"))) {
    data.frame(name = spec$term, kind = if (tensor) "te" else "s", basis = basis, k = k)
  }
}

# A row for each covariate of each term, or NULL for a model that peers.py does not translate.
model_table <- function(w) {
  parts <- mgcv::interpret.gam(w$formula)
  parametric <- lapply(labels(terms(parts$pf)), function(name) {
    kind <- if (is.factor(w$data[[name]])) "factor" else "linear"
    data.frame(name = name, kind = kind, basis = "", k = 0)
  })
  terms <- c(parametric, lapply(parts$smooth.spec, smooth_margins))
  family <- if (is.function(w$family)) w$family() else w$family
  known <- family$family %in% c("gaussian", "binomial", "poisson", "Gamma")
  if (!known || !is.null(w$paraPen) || any(vapply(terms, is.null, NA))) {
    return(NULL)
  }
  table <- do.call(rbind, Map(cbind, term = seq_along(terms), terms))
  ends <- vapply(
    table$name,
    function(name) range(as.numeric(w$data[[name]]), w$knots[[name]]),
    c(0, 0),
    USE.NAMES = FALSE
  )
  cbind(
    table,
    lower = ends[1, ],
    upper = ends[2, ],
    family = tolower(family$family),
    link = family$link
  )
}

# Returns what benchmark.R's measure() does, or only a note that says why there is no time.
measure_in_python <- function(program, peer, mode, w, limit, repeats) {
  table <- model_table(w)
  if (is.null(table)) {
    return(list(note = "the model is not translated"))
  }
  folder <- tempfile()
  dir.create(folder)
  on.exit(unlink(folder, recursive = TRUE))
  write.csv(table, file.path(folder, "model.csv"), row.names = FALSE)
  for (name in c("y", table$name)) {
    writeBin(as.numeric(w$data[[name]]), file.path(folder, paste0(name, ".column")))
  }
  shown <- compared_rows(w$data, 2000)
  writeBin(shown, file.path(folder, "shown"))
  given <- c(program, folder, peer, mode, limit, repeats)
  status <- suppressWarnings(system2(
    setting("python", "python3"),
    shQuote(given),
    stdout = FALSE,
    env = paste0(c("OPENBLAS", "OMP", "RAYON"), "_NUM_THREADS=", threads)
  ))
  files <- file.path(folder, c("note", "result"))
  # A shell reports death by SIGALRM, the time limit, as 128 + 14.
  if (!status %in% c(0, 14, 142)) {
    return(list(note = paste("Python ended with status", status)))
  }
  note <- strtrim(readLines(files[1])[1], 60)
  if (!file.exists(files[2])) {
    return(list(note = note))
  }
  found <- readBin(files[2], 0, 3 + length(shown))
  list(first = found[1], time = found[2], peak = found[3], eta = found[-(1:3)], note = note)
}
