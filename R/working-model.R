# The model in the basis that the engine fits in: penalties are diagonal, parametric columns are
# orthonormal, and aliased columns are gone. With X the raw blocks, gam()'s model matrix is
# X maps, its coefficients are `forward` times the working ones, and `inverse` undoes `forward`.
# All three are block-diagonal, the parametric terms first.

# Rows are plentiful beyond about 100 per column, and then a subsample finds starting values.
subsample_stride <- function(n, columns) {
  stride <- floor(n / max(5e3, 100 * columns, n / 32))
  if (stride < 3) 1 else stride
}

# `design` has blocks, maps and the fields from index_penalties(), and `criterion` has the
# method, scale and gamma.
working_model <- function(design, engine, response, criterion) {
  family <- response$family
  start_pass <- function(stride, blocks = design$blocks) {
    guess <- if (!is.null(response$guess)) {
      cbind(response$guess[.Call(ffi_sample_rows, engine$n, stride)])
    }
    start <- run_pass(engine, "start", blocks, gram = TRUE, stride = stride, table = guess)
    if (!all(is.finite(start$scores))) {
      abort(
        "response",
        "The response `%s` gives no starting values that the family's link allows.",
        response$name
      )
    }
    start
  }
  bases <- lapply(column_spans(design$maps), diagonalise_columns, terms = design$penalised)
  stride <- subsample_stride(engine$n, sum(vapply(design$maps, ncol, 0)))
  start <- start_pass(stride)
  reduced <- identify_columns(start$gram, design$maps, bases)
  inflation <- stride
  if (stride > 1 && lacks_only_levels(start$gram, design, bases, reduced$aliased)) {
    # The parametric terms alone are cheap to take from all the rows.
    own <- start_pass(1, design$blocks[seq_len(1 + length(labels(design$pterms)))])
    at <- seq_len(nrow(own$gram))
    start$gram[at, at] <- start$gram[at, at] + own$gram / stride
    start$scores[at] <- start$scores[at] + own$scores / stride
    reduced <- identify_columns(start$gram, design$maps, bases)
  }
  if (stride > 1 && reduced$aliased > 0) {
    # The subsample may merely lack some rare level.
    start <- start_pass(1)
    reduced <- identify_columns(start$gram, design$maps, bases)
    inflation <- 1
  }

  part <- function(name) pluck(reduced$bases, name)
  penalties <- collect_penalties(reduced$bases)
  restricted <- criterion$method == "REML"
  model <- list(
    blocks = design$blocks,
    maps = Map(times, design$maps, part("forward")),
    forward = part("forward"),
    inverse = part("inverse"),
    log_jacobian = restricted * reduced$log_jacobian,
    null_dimension = restricted * (sum(rowSums(penalties$penalties) == 0) + reduced$aliased),
    n_used = response$n_used,
    stride = stride,
    constant_weights = family$variant == "gaussian identity",
    canonical = family$canonical,
    separable = !family$distribution %in% c("gaulss", "gammals")
  )
  model <- c(model, criterion, penalties)
  if (nrow(model$penalties) == 0) {
    abort("formula", "The model has no coefficient that the data can determine.")
  }
  values <- starting_values(
    model,
    design,
    inflation * start$gram,
    inflation * start$scores,
    response$level
  )
  values$outer <- c(values$outer, if (family$estimate) family$theta)
  c(model, values)
}

# Whether a subsample has `aliased` columns, and its parametric terms account for them all.
lacks_only_levels <- function(gram, design, bases, aliased) {
  at <- seq_len(nrow(design$maps[[1]]))
  aliased > 0 &&
    !is.null(design[["pterms"]]) &&
    length(design$maps) > 1 &&
    identify_columns(gram[at, at, drop = FALSE], design$maps[1], bases[1])$aliased == aliased
}

# Only unpenalised columns can be aliased. They are kept in gam()'s order of preference: the
# intercept, the smooths' null spaces, then the other parametric columns from left to right.
identify_columns <- function(gram, maps, bases) {
  is_null <- lapply(bases, function(basis) rowSums(basis$diagonals) == 0)
  null_maps <- Map(
    function(map, basis, null) times(map, basis$forward[, null, drop = FALSE]),
    maps,
    bases,
    is_null
  )
  # The raw parametric columns are centred, and so safe to square; gam()'s are not.
  raw <- diag(nrow(maps[[1]]))
  root <- gram_root(block_sandwich(c(list(raw), null_maps[-1]), gram, transpose = TRUE), 1e-11)
  columns <- block_on_right(root, list(null_maps[[1]], diag(ncol(root) - nrow(raw))))
  own <- column_spans(null_maps)
  later <- own[[1]][colnames(maps[[1]])[is_null[[1]]] != "(Intercept)"]
  preference <- order(seq_len(ncol(columns)) %in% later)
  kept <- logical(ncol(columns))
  kept[preference] <- qr_in_order(columns[, preference, drop = FALSE], 1e-10)$kept

  bases <- Map(
    function(basis, null, at) keep_columns(basis, replace(!null, null, kept[at])),
    bases,
    is_null,
    own
  )
  parametric <- own[[1]][kept[own[[1]]]]
  log_jacobian <- 0
  if (length(parametric) > 0) {
    triangle <- qr_in_order(columns[, parametric, drop = FALSE] / sqrt(gram[1]), 0)$triangle
    null <- rowSums(bases[[1]]$diagonals) == 0
    bases[[1]]$forward[, null] <- divide_by_triangle(
      bases[[1]]$forward[, null, drop = FALSE],
      triangle
    )
    bases[[1]]$inverse[null, ] <- times(triangle, bases[[1]]$inverse[null, , drop = FALSE])
    log_jacobian <- sum(log(abs(diag(triangle))))
  }
  list(bases = bases, aliased = sum(!kept), log_jacobian = log_jacobian)
}

keep_columns <- function(basis, keep) {
  if (all(keep)) {
    return(basis)
  }
  list(
    forward = basis$forward[, keep, drop = FALSE],
    inverse = basis$inverse[keep, , drop = FALSE],
    diagonals = basis$diagonals[keep, , drop = FALSE],
    couplings = lapply(basis$couplings, function(coupling) {
      replace(coupling, "at", list(cumsum(keep)[coupling$at]))
    })
  )
}

# One penalised least squares step from the family's first guess at each row's mean, and the
# coefficients nearest to a constant `level` in case that step leaves the range of the link.
starting_values <- function(model, design, raw_gram, raw_score, level) {
  information <- unlist(Map(
    function(map, at) product_diagonal(transposed(map), times(raw_gram[at, at, drop = FALSE], map)),
    design$maps,
    row_spans(design$maps)
  ))
  guesses <- log(initial_sp(design$penalised, information))
  guess <- exp(vapply(seq_along(design$sp), function(k) mean(guesses[design$links == k]), 0))
  free <- design$sp < 0
  # A penalty of exactly zero would change the null space, so zero stands for negligible.
  sp <- ifelse(free, guess, ifelse(design$sp == 0, 1e-16 * guess, design$sp))
  gram <- block_sandwich(model$maps, raw_gram, transpose = TRUE)
  gram <- gram + penalty_matrix(model, pmax(sp, 1e-3 * guess)[design$links], 1e-10 * diag(gram))
  root <- cholesky(gram, "The model's columns are too nearly collinear")
  scores <- block_times(model$maps, cbind(raw_score, raw_gram[, 1] * level), transpose = TRUE)
  solved <- backsolve(root, backsolve(root, scores, transpose = TRUE))
  list(
    beta = solved[, 1],
    safe_beta = solved[, 2],
    outer = log(guess[free]),
    n_rho = sum(free),
    fixed = as.double(sp)[design$links],
    owner = as.integer(cumsum(free) * free - 1)[design$links]
  )
}

fit_working_model <- function(model, engine, control) {
  relay <- if (!is.null(engine$relay)) function(request) do.call(run_pass, c(list(engine), request))
  fit <- .Call(
    ffi_fit,
    engine$handle,
    model,
    c(control, list(stride = model$stride, relay = relay))
  )
  is_rho <- seq_along(fit$outer) <= model$n_rho
  fit$rho <- fit$outer[is_rho]
  fit$theta <- if (!all(is_rho)) fit$outer[!is_rho]
  # gam() puts theta before rho.
  order <- order(c(is_rho, TRUE)[seq_along(fit$gradient)])
  fit$gradient <- fit$gradient[order]
  fit$hessian <- fit$hessian[order, order, drop = FALSE]
  fit$jacobian <- fit$jacobian[, order(is_rho), drop = FALSE]
  fit$sp <- model$fixed
  fit$sp[model$owner >= 0] <- exp(fit$rho[model$owner[model$owner >= 0] + 1])
  fit$criterion <- fit$criterion + model$log_jacobian
  fit
}
