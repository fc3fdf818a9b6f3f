test_that("only plain arithmetic runs on vectors", {
  straight <- function(code) is_straight_line(code_tokens(code))
  expect_true(straight("double a, b = 1 / 2; /* if */ a = exp (y); // return\nloglik = a * 1e-3;"))
  others <- c(
    "loglik = y > 0;",
    "loglik = (double)y;",
    "int k = y; loglik = k;",
    "loglik = 1; return;",
    "loglik = lgamma(y);",
    "loglik = 1.0f;",
    "loglik = (d1 = 2) + y;",
    "loglik = y; loglik++;",
    "loglik = y == 0;",
    "// \\\nloglik = y;"
  )
  for (code in others) {
    expect_false(straight(code), code)
  }
})

test_on_devices("code gives the same rows on vectors as one by one", {
  code <- "double a, half = 1 / 2 + .5, b = log(2); // a comment; with, marks
    a = erfc(eta) + erfc(-1); a *= 2; a -= 1;
    loglik = a + half * fabs(eta) - b; d3 = d4 = 0;
    d1 = log(erfc(eta)) + sqrt (y) + 3; d2 = expm1(eta / 9) + log1p(y) + atan(sin(eta) * cos(y));"
  eta <- c(-40, -3, -1e-3, 0, 0.4, 2, 7, 25, 1, 2, 3)
  rows <- function(code) {
    family <- describe_family(custom_family("c", code = code, linkinv = ~eta))
    in_session(function(session) {
      data <- list(family = family, y = seq_along(eta) / 2, offset = eta)
      engine <- open_engine(session, length(eta), new_margins(), data)
      run_pass(engine, "detail", keep = c(2L, 4L, 8L, 10L))$outputs
    })
  }
  expect_match(wrap_code(code), "FG_VECTOR_LOGLIK")
  expect_equal(rows(code), rows(paste("{", code, "}")), tolerance = 1e-13)
})

test_that("C's functions take whole numbers on the GPU too", {
  skip_without_nvrtc()
  code <- "loglik = log(2) + pow(2, eta) + fmax(y, 0) + lgamma(1 + (y > 0)); d1 = d2 = d3 = d4 = 0;"
  definitions <- paste0(
    "#define FG_VARIANT FG_CUSTOM\n#define FG_MODE FG_NEWTON\n",
    wrap_code(code)
  )
  expect_null(compile_module("rows.cu", definitions))
})
