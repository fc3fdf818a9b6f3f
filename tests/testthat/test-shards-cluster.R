# How many fits' rows each worker holds.
held <- function(cluster) {
  unlist(parallel::clusterEvalQ(cluster, length(asNamespace("fastgam")$stores)))
}

# Shard functions that take nothing of the test's environment with them.
shard_running <- function(code) as.function(list(code), baseenv())

for (kind in cluster_kinds) {
  cluster <- local_cluster(kind)

  test_on_devices(paste("workers give the in-memory fit:", kind), {
    d <- simulate_data(2000, poisson())
    split <- awkward_shards(d)
    formula <- y ~ g + s(x) + te(z, u, k = 4) + poly(v, 2)
    fit <- expect_shards_agree(split, formula, poisson(), threads = 1, cluster = cluster)
    expect_identical(fit$device, getOption("fastgam.device"))
    expect_shards_agree(split, y ~ s(x), nb(), weights = w, cluster = cluster, settings = list())
    expect_shards_agree(list(whole = d, shards = list(d)), y ~ s(x), cluster = cluster)
    expect_shards_agree(split, list(y ~ s(x), ~f), gaulss(), cluster = cluster, tolerance = 1e-6)

    whole <- fastgam(formula, poisson(), d, offset = o)
    spread <- fastgam(formula, poisson(), d, offset = o, cluster = cluster)
    expect_same_fit(spread, whole, d)
    expect_close(spread$hat, whole$hat, 1e-7)
    expect_close(fitted(spread), fitted(whole), 1e-7)
    expect_identical(held(cluster), c(0L, 0L))
  })

  test_that(paste("workers share a subsample and a family's own start:", kind), {
    d <- simulate_data(70000, poisson())
    counts <- custom_family("counts", ~ y * eta - exp(eta), ~ exp(eta))
    whole <- fastgam(y ~ s(x, bs = "cr"), counts, d)
    for (data in list(d, unname(split(d, seq_len(70000) %/% 9001)))) {
      fit <- fastgam(y ~ s(x, bs = "cr"), counts, data, cluster = cluster, threads = 1)
      expect_same_fit(fit, whole, d[1:100, ])
    }
  })

  test_that(paste("workers rank distinct values as sort() does:", kind), {
    withr::local_seed(1)
    n <- 30000
    d <- data.frame(
      even = runif(n),
      sorted = sort(rcauchy(n)),
      tied = round(rnorm(n), 3),
      few = rpois(n, 3),
      near = round(runif(n), 2) - round(runif(n), 4),
      spread = 2^runif(n, -1000, 1000),
      huge = runif(n, -1, 1) * 8e307,
      tiny = sample(9000, n, TRUE) * 5e-324,
      lopsided = c(runif(n / 2), numeric(n / 2))
    )
    for (shards in list(unname(split(d, seq_len(n) %/% 7001)), list(d))) {
      in_session(function(session) {
        pool <- open_pool(session, cluster, 1)
        templates <- load_shards(pool, list_shards(shards, names(d)), names(d))
        rows <- new_sharded_rows(pool, templates, session)
        for (name in names(d)) {
          centre <- if (name == "huge") 0 else column_mean(rows, name)
          expected <- sort(unique(c(-1, d[[name]]) - centre))
          found <- distinct_values(rows, name, seq_len, centre, extra = -1)
          expect_identical(found$values, expected)
          some <- function(count) c(count, 1, ceiling(count * (5:1) / 7))
          expected <- sort(unique(as.double(d[[name]])))
          expect_identical(
            distinct_values(rows, name, some)$values,
            expected[some(length(expected))]
          )
        }
        expect_identical(column_mean(rows, "near"), column_mean(new_rows(d, 1), "near"))
      })
    }
  })

  test_that(paste("a column whose cells take several rounds has the in-memory knots:", kind), {
    d <- data.frame(x = withr::with_seed(1, round(rlnorm(3e6), 7)))
    in_session(function(session) {
      pool <- open_pool(session, cluster, 1)
      shards <- list_shards(list(d[1:1e6, , drop = FALSE], d[-(1:1e6), , drop = FALSE]), "x")
      rows <- new_sharded_rows(pool, load_shards(pool, shards, "x"), session)
      expect_identical(radial_knots(s(x), rows, 1.5), radial_knots(s(x), new_rows(d, 1), 1.5))
    })
  })

  if (kind == "mirai") {
    test_that("a message that goes to a worker twice over is delivered to another", {
      in_session(function(session) {
        pool <- open_pool(session, cluster, 1)
        message <- pack(list(fun = store_descriptions, arguments = list()))
        # After one message to each worker, the next goes to the one that has served.
        first <- exchange(pool, list(message), serve, pool$key, pool$round <- pool$round + 1)[[1]]
        exchange(pool, list(NULL), identity)
        second <- redeliver(pool, message)
        expect_setequal(c(unpack_reply(first)$worker, unpack_reply(second)$worker), pool$workers)
        expect_null(redeliver(pool, message))
      })
    })
  }

  test_that(paste("a cluster is clean and usable after an error or an interrupt:", kind), {
    d <- simulate_data(300)
    fit <- function(second) fastgam(y ~ s(x), data = list(d, second), cluster = cluster)
    expect_error(
      fit(shard_running(quote(stop("no such file")))),
      "shard 2: no such file.*worker [12]",
      class = "fastgam_error_shard"
    )
    expect_identical(held(cluster), c(0L, 0L))
    expect_error(
      fit(transform(d, x = x > 0.5)),
      "logical in shard 2",
      class = "fastgam_error_shard"
    )
    expect_warning(
      fit(shard_running(bquote({
        warning("a stale file")
        .(d)
      }))),
      "a stale file"
    )

    for (times in 1:2) {
      interrupting <- shard_running(bquote({
        for (i in seq_len(.(times))) {
          tools::pskill(.(Sys.getpid()), tools::SIGINT)
          Sys.sleep(0.4)
        }
        .(d)
      }))
      expect_identical(tryCatch(fit(interrupting), interrupt = function(e) "stopped"), "stopped")
      expect_identical(held(cluster), c(0L, 0L))
    }
    expect_equal(nobs(fit(d)), 600)
  })

  test_that(paste("a worker that dies is named, and the others are left clean:", kind), {
    d <- simulate_data(300)
    note <- withr::local_tempfile()
    dying <- shard_running(bquote({
      writeLines(as.character(Sys.getpid()), .(note))
      tools::pskill(Sys.getpid(), tools::SIGKILL)
    }))
    fit <- function(shards) fastgam(y ~ s(x), data = shards, cluster = cluster)
    error <- expect_error(fit(list(dying, d)), class = "fastgam_error_worker")
    expect_match(conditionMessage(error), paste("process", readLines(note)))
    expect_identical(unique(held(if (kind == "mirai") cluster else cluster[2])), 0L)
    expect_error(fit(list(d, d)), class = "fastgam_error_worker")
  })
}
