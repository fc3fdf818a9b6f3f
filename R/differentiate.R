# Symbolic derivatives of an R expression, as a graph in which each distinct operation appears once.
# Repeated derivatives then grow slowly, and the same graph can be written out as C or as R. A value
# in the graph is a number, or the name of an input or of a node.

# For each operation: its `c` spelling, in the vocabulary of inst/kernels; its `r` spelling, where
# that is not the operation's own name; and its `slope`, given the arguments x, z and other, their
# derivatives dx, dz and dother, and its own value v.
operation <- function(c, slope = 0, r = NULL) list(c = c, slope = substitute(slope), r = r)

comparison <- function(sign) operation(sprintf("fg_flag(%%s %s %%s, 1)", sign))

operations <- list(
  "+" = operation("%s + %s", dx + dz),
  "-" = operation("%s - %s", dx - dz),
  "*" = operation("%s * %s", dx * z + x * dz),
  "/" = operation("%s / %s", (dx - v * dz) * (1 / z)),
  "^" = operation("fg_pow(%s, %s)", z * x^(z - 1) * dx + v * log(x) * dz),
  "<" = comparison("<"),
  "<=" = comparison("<="),
  ">" = comparison(">"),
  ">=" = comparison(">="),
  "==" = comparison("=="),
  "!=" = comparison("!="),
  .choose = operation(
    "fg_select(%s != 0.0, %s, %s)",
    ifelse(x, dz, dother),
    "ifelse(rep_len(%s != 0, length(eta)), %s, %s)"
  ),
  exp = operation("fg_exp(%s)", v * dx),
  expm1 = operation("fg_expm1(%s)", exp(x) * dx),
  log = operation("fg_log(%s)", dx * (1 / x)),
  log1p = operation("fg_log1p(%s)", dx * (1 / (1 + x))),
  sqrt = operation("fg_sqrt(%s)", 0.5 * dx * (1 / v)),
  atan = operation("fg_atan(%s)", dx * (1 / (1 + x * x))),
  sin = operation("fg_sin(%s)", cos(x) * dx),
  cos = operation("fg_cos(%s)", -sin(x) * dx),
  lgamma = operation("fg_log_gamma(%s).value", .psi0(x) * dx),
  .psi0 = operation("fg_log_gamma(%s).d1", .psi1(x) * dx, "digamma(%s)"),
  .psi1 = operation("fg_log_gamma(%s).d2", .psi2(x) * dx, "trigamma(%s)"),
  .psi2 = operation("fg_log_gamma(%s).d3", .psi3(x) * dx, "psigamma(%s, 2)"),
  .psi3 = operation("fg_log_gamma(%s).d4", NaN, "psigamma(%s, 3)"),
  # The logarithms of two distribution functions, with slopes that stay right in the tails.
  .log_logistic = operation(
    "fg_logit(%s).success.log_p",
    .logistic_tail(x) * dx,
    "plogis(%s, log.p = TRUE)"
  ),
  .logistic = operation("fg_logit(%s).mu", v * .logistic_tail(x) * dx, "plogis(%s)"),
  .logistic_tail = operation("fg_logit(%s).success.slope", -v * .logistic(x) * dx, "plogis(-%s)"),
  .log_normal = operation(
    "fg_probit(%s).success.log_p",
    .hazard(x) * dx,
    "pnorm(%s, log.p = TRUE)"
  ),
  .hazard = operation(
    "fg_probit(%s).success.slope",
    -v * (x + v) * dx,
    "exp(dnorm(%1$s, log = TRUE) - pnorm(%1$s, log.p = TRUE))"
  )
)

distribution_function <- function(log_cdf, q, location, scale, lower, log) {
  x <- bquote((.(q) - .(location)) / .(scale))
  value <- call(log_cdf, bquote(ifelse(.(lower), .(x), -.(x))))
  bquote(ifelse(.(log), .(value), exp(.(value))))
}

density_from_log <- function(value, log) bquote(ifelse(.(log), .(value), exp(.(value))))

# The other functions that an expression may use. Each takes its arguments as R's does, as values in
# the graph, and returns an expression in the operations.
# nolint start: object_name_linter.
rewrites <- list(
  "(" = function(x) x,
  "!" = function(x) bquote(.(x) == 0),
  "&" = function(x, z) bquote((.(x) != 0) * (.(z) != 0)),
  "|" = function(x, z) bquote((.(x) != 0) + (.(z) != 0) > 0),
  "if" = function(test, yes, no) call(".choose", test, yes, no),
  ifelse = function(test, yes, no) call(".choose", test, yes, no),
  abs = function(x) bquote(ifelse(.(x) < 0, -.(x), .(x))),
  pmin = function(x, z) bquote(ifelse(.(z) < .(x), .(z), .(x))),
  pmax = function(x, z) bquote(ifelse(.(z) > .(x), .(z), .(x))),
  sinh = function(x) bquote((expm1(.(x)) - expm1(-.(x))) / 2),
  cosh = function(x) bquote((exp(.(x)) + exp(-.(x))) / 2),
  tanh = function(x) bquote(2 * .logistic(2 * .(x)) - 1),
  gamma = function(x) bquote(exp(lgamma(.(x)))),
  lfactorial = function(x) bquote(lgamma(.(x) + 1)),
  lchoose = function(n, k) bquote(lfactorial(.(n)) - lfactorial(.(k)) - lfactorial(.(n) - .(k))),
  lbeta = function(a, b) bquote(lgamma(.(a)) + lgamma(.(b)) - lgamma(.(a) + .(b))),
  plogis = function(q, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
    distribution_function(".log_logistic", q, location, scale, lower.tail, log.p)
  },
  pnorm = function(q, mean = 0, sd = 1, lower.tail = TRUE, log.p = FALSE) {
    distribution_function(".log_normal", q, mean, sd, lower.tail, log.p)
  },
  dnorm = function(x, mean = 0, sd = 1, log = FALSE) {
    density_from_log(
      bquote(-0.5 * ((.(x) - .(mean)) / .(sd))^2 - log(.(sd)) - .(base::log(2 * pi) / 2)),
      log
    )
  },
  dpois = function(x, lambda, log = FALSE) {
    density_from_log(
      bquote(ifelse(.(x) == 0, 0, .(x) * log(.(lambda))) - .(lambda) - lfactorial(.(x))),
      log
    )
  }
)
# nolint end

new_graph <- function() {
  graph <- new.env(parent = emptyenv())
  graph$nodes <- new.env(parent = emptyenv())
  graph$known <- new.env(parent = emptyenv())
  graph$slopes <- list2env(list(eta = 1, y = 0), parent = emptyenv())
  graph
}

spell_in_r <- function(x) if (is.numeric(x)) sprintf("(%.17g)", x) else as.character(x)

node_in_r <- function(name, arguments) {
  arguments <- lapply(arguments, spell_in_r)
  own <- sprintf("`%s`(%s)", name, toString(rep("%s", length(arguments))))
  str2lang(do.call(sprintf, c(operations[[name]]$r %||% own, arguments)))
}

# A simpler value for an operation, or NULL.
simplify <- function(graph, name, x, z = NULL, other = NULL) {
  is <- function(value, number) is.numeric(value) && isTRUE(value == number)
  switch(
    name,
    "+" = if (is(x, 0)) {
      z
    } else if (is(z, 0)) {
      x
    },
    "-" = if (is(z, 0)) x,
    "*" = if (is(x, 0) || is(z, 1)) {
      x
    } else if (is(z, 0) || is(x, 1)) {
      z
    },
    "/" = if (is(x, 0) || is(z, 1)) x,
    "^" = if (is.numeric(z) && z %in% -8:8) whole_power(graph, x, z),
    log = if (is.name(x) && identical(graph$nodes[[as.character(x)]]$name, "exp")) {
      graph$nodes[[as.character(x)]]$arguments[[1]]
    },
    .choose = if (identical(z, other)) {
      z
    } else if (is.numeric(x)) {
      if (is(x, 0)) other else z
    }
  )
}

# By multiplication, which allows a negative base.
whole_power <- function(graph, x, power) {
  base <- if (power < 0) add_node(graph, "/", list(1, x)) else x
  Reduce(function(product, i) add_node(graph, "*", list(product, base)), seq_len(abs(power)), 1)
}

add_node <- function(graph, name, arguments) {
  if (all(vapply(arguments, is.numeric, NA))) {
    return(as.double(suppressWarnings(eval(
      node_in_r(name, arguments),
      list(eta = 0),
      asNamespace("stats")
    ))))
  }
  simpler <- do.call(simplify, c(list(graph, name), arguments), quote = TRUE)
  if (!is.null(simpler)) {
    return(simpler)
  }
  key <- paste(c(name, vapply(arguments, spell_in_r, "")), collapse = " ")
  if (is.null(graph$known[[key]])) {
    if (length(graph$nodes) >= limits$operations) {
      abort(
        "limit",
        "The expression and its derivatives need over %d operations.",
        limits$operations
      )
    }
    graph$known[[key]] <- as.name(paste0("t", length(graph$nodes) + 1))
    graph$nodes[[as.character(graph$known[[key]])]] <- list(name = name, arguments = arguments)
  }
  graph$known[[key]]
}

# Adds an expression to the graph and returns its value. `scope` is an environment that gives the
# value of each name.
add_expression <- function(graph, code, scope) {
  if (!is.call(code)) {
    value <- if (is.name(code)) get0(as.character(code), scope, inherits = FALSE) else code
    if (is.name(value) || ((is.numeric(value) || is.logical(value)) && length(value) == 1)) {
      return(if (is.name(value)) value else as.double(value))
    }
    abort("family", "`%s` is not `y`, `eta` or a single number.", deparse1(code))
  }
  name <- sub("^(base|stats)::", "", deparse1(code[[1]], backtick = FALSE))
  if (name %in% c("<-", "=") && is.name(code[[2]])) {
    return(assign(as.character(code[[2]]), add_expression(graph, code[[3]], scope), scope))
  }
  arguments <- lapply(as.list(code)[-1], add_expression, graph = graph, scope = scope)
  if (name == "{" && length(arguments) > 0) {
    return(arguments[[length(arguments)]])
  }
  add_call(graph, name, arguments, code)
}

add_call <- function(graph, name, arguments, code) {
  if (name %in% c("+", "-") && length(arguments) == 1) {
    arguments <- c(0, arguments)
  }
  if (name %in% names(rewrites)) {
    rewritten <- explaining(
      "family",
      sprintf("In `%s`", deparse1(code)),
      do.call(rewrites[[name]], arguments, quote = TRUE)
    )
    values <- Filter(is.name, arguments)
    scope <- list2env(
      stats::setNames(values, vapply(values, as.character, "")),
      parent = emptyenv()
    )
    return(add_expression(graph, rewritten, scope))
  }
  spelling <- operations[[name]]$c
  if (is.null(spelling) || length(gregexpr("%s", spelling)[[1]]) != length(arguments)) {
    known <- grep("^[a-z]", c(names(operations), names(rewrites)), value = TRUE)
    abort(
      "family",
      "`%s` cannot be differentiated.\nUse arithmetic, comparisons and these functions: %s.",
      deparse1(code),
      toString(sort(known))
    )
  }
  add_node(graph, name, unname(arguments))
}

# The derivative of a value in eta. Nodes are taken in order, so no recursion goes deep.
add_slope <- function(graph, value) {
  slope_of <- function(x) if (is.name(x)) graph$slopes[[as.character(x)]] else 0
  for (id in setdiff(needed_nodes(graph, list(value)), names(graph$slopes))) {
    node <- graph$nodes[[id]]
    slopes <- lapply(node$arguments, slope_of)
    roles <- c("x", "z", "other")[seq_along(slopes)]
    scope <- list2env(stats::setNames(
      c(node$arguments, slopes, as.name(id)),
      c(roles, paste0("d", roles), "v")
    ))
    constant <- all(vapply(slopes, identical, NA, 0))
    graph$slopes[[id]] <- if (constant) {
      0
    } else {
      add_expression(graph, operations[[node$name]]$slope, scope)
    }
  }
  slope_of(value)
}

# The nodes that some values depend on, in the order of evaluation.
needed_nodes <- function(graph, values) {
  ids <- sprintf("t%d", seq_along(names(graph$nodes)))
  needed <- new.env(parent = emptyenv())
  mark <- function(values) {
    for (x in Filter(is.name, values)) {
      needed[[as.character(x)]] <- TRUE
    }
  }
  mark(values)
  for (id in rev(ids)) {
    if (!is.null(needed[[id]])) mark(graph$nodes[[id]]$arguments)
  }
  ids[ids %in% names(needed)]
}

# R code that gives a list of the values.
graph_as_r <- function(graph, values) {
  steps <- lapply(needed_nodes(graph, values), function(id) {
    call("<-", as.name(id), node_in_r(graph$nodes[[id]]$name, graph$nodes[[id]]$arguments))
  })
  as.call(c(as.name("{"), steps, as.call(c(as.name("list"), values))))
}

spell_in_c <- function(x) {
  if (is.name(x)) {
    return(as.character(x))
  }
  number <- if (is.finite(x)) {
    sprintf("%.17e", x)
  } else {
    paste("FG_HUGE * 2 *", if (is.na(x)) 0 else sign(x))
  }
  sprintf("fg_splat(%s)", number)
}

# C statements that return the values as an fg_jet. Only the names of nodes and numbers appear.
graph_as_c <- function(graph, values) {
  steps <- vapply(
    needed_nodes(graph, values),
    function(id) {
      node <- graph$nodes[[id]]
      value <- do.call(sprintf, c(operations[[node$name]]$c, lapply(node$arguments, spell_in_c)))
      sprintf("  const fg_real %s = %s;", id, value)
    },
    ""
  )
  c(
    unname(steps),
    sprintf("  const fg_jet jet = {%s};", toString(vapply(values, spell_in_c, ""))),
    "  return jet;"
  )
}
