# tools/save-fits writes these files, each with the release that it is named after.
releases <- list.files(test_path("releases"), full.names = TRUE)

test_that("the releases have their files", {
  expect_true(all(c("0.1.0.rds", "0.2.0.rds") %in% basename(releases)))
})

for (file in releases) {
  release <- readRDS(file)
  for (name in names(release$fits)) {
    test_that(sprintf("the %s fit in %s opens whole", name, basename(file)), {
      withr::local_pdf(NULL)
      expected <- release$answers[[name]]
      found <- lapply(
        release$questions[names(expected)],
        eval,
        list(fit = release$fits[[name]], d = release$d)
      )
      expect_equal(found, expected, tolerance = 1e-8)
    })
  }
}
