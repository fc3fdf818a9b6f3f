# Prediction from a model with several linear predictors.

is_joint <- function(object) is.list(object$formula)

predictor_columns <- function(object) attr(object$formula, "lpi")

# Predictor k as a fit of its own, with as many fields as prediction needs.
predictor_view <- function(object, k, covariance) {
  own <- predictor_columns(object)[[k]]
  smooths <- lapply(
    Filter(function(smooth) smooth$first.para %in% own, object$smooth),
    function(smooth) {
      replace(
        smooth,
        c("first.para", "last.para"),
        match(c(smooth$first.para, smooth$last.para), own)
      )
    }
  )
  pterms <- object$pterms[[k]]
  list(
    coefficients = object$coefficients[own],
    covariance = if (!is.null(covariance)) covariance[own, own, drop = FALSE],
    smooth = smooths,
    pterms = pterms,
    contrasts = object$contrasts[intersect(names(object$contrasts), variable_names(pterms))],
    nsdf = object$nsdf[k],
    cmX = object$cmX[own],
    suffix = if (k > 1) paste0(".", k - 1) else ""
  )
}

joint_prediction_rows <- function(object, newdata, smooths, need_score, na_action, threads) {
  if (is.null(newdata)) {
    return(new_rows(object$model, threads))
  }
  variables <- unlist(lapply(object$pterms, function(pterms) {
    as.list(attr(pterms, "variables"))[-(1:2)]
  }))
  sum <- join_calls("+", c(list(1), variables, if (need_score) object$family$score))
  object$pterms <- stats::terms(stats::as.formula(call("~", sum)))
  object$smooth <- Filter(
    function(smooth) !inherits(smooth, "fastgam_deviation.smooth"),
    object$smooth
  )
  prediction_rows(object, newdata, smooths, na_action, threads)
}

predict_joint <- function(
  object,
  newdata,
  type,
  covariance,
  terms,
  exclude,
  na_action,
  mean_type,
  session
) {
  # Other packages change the coefficients, to differentiate predictions.
  family <- object$family <- with_deviation_coefficients(
    object$family,
    object$smooth,
    object$coefficients
  )
  views <- lapply(
    seq_along(object$pterms),
    predictor_view,
    object = object,
    covariance = covariance
  )
  labels <- lapply(views, term_labels)
  warn_of_unknown_terms(c(terms, exclude), unlist(labels))
  smooths <- unlist(lapply(views, wanted_smooths, terms, exclude), recursive = FALSE)
  conditional <- type == "response" && inherits(family, "marginal_slope")
  rows <- joint_prediction_rows(object, newdata, smooths, conditional, na_action, session$threads)
  # Applies `work` to each predictor's view and design, and binds the columns of each result.
  over_views <- function(rows, work) {
    found <- Map(
      function(view, own) {
        design <- prediction_design(
          view,
          rows,
          if (!is.null(terms)) intersect(terms, own),
          intersect(exclude, own),
          session
        )
        on.exit(close_engine(design$engine))
        work(view, design)
      },
      views,
      labels
    )
    do.call(Map, c(list(cbind), found))
  }
  matrix_of <- function(rows) {
    x <- over_views(rows, function(view, design) list(predict_matrix(view, design)))[[1]]
    x <- cbind(x, matrix(0, nrow(x), length(object$coefficients) - ncol(x)))
    structure(x, dimnames = list(NULL, names(object$coefficients)))
  }
  offsets_of <- function(rows) {
    lapply(views, function(view) formula_offset(view$pterms, rows) %||% 0)
  }

  if (type == "lpmatrix") {
    return(structure(
      label_rows(matrix_of(rows), rows$frame),
      lpi = predictor_columns(object),
      model.offset = offsets_of(rows)
    ))
  }
  crossed <- type == "response" &&
    !is.null(covariance) &&
    (conditional || family$family == "multinom")
  result <- if (type %in% c("terms", "iterms")) {
    over_views(rows, function(view, design) {
      predict_terms(view, design, view$covariance, type == "iterms", mean_type)
    })
  } else if (crossed) {
    by_chunks(rows, function(rows) {
      crossed_response(object, matrix_of(rows), offsets_of(rows), rows$frame, covariance, session)
    })
  } else {
    link <- over_views(rows, function(view, design) {
      predict_mean(view, design, view$covariance, FALSE)
    })
    from_link(family, lapply(link, as.matrix), type, rows$frame, session)
  }
  if (type %in% c("terms", "iterms")) {
    smooth <- colnames(result$fit) %in% vapply(smooths, function(smooth) smooth$label, "")
    order <- order(if (is.null(terms)) smooth else match(colnames(result$fit), terms))
    result <- lapply(result, function(x) x[, order, drop = FALSE])
  }
  result <- lapply(result, label_rows, frame = rows$frame)
  if (is.null(covariance)) result$fit else result
}

from_link <- function(family, link, type, frame, session) {
  eta <- link$fit
  through <- function(fit, rate) {
    c(
      list(fit = fit),
      if (!is.null(link$se.fit)) list(se.fit = drop(abs(rate) * link$se.fit[, seq_len(NCOL(fit))]))
    )
  }
  if (type == "link") {
    return(lapply(link, `colnames<-`, if (inherits(family, "marginal_slope")) c("q", "b")))
  }
  if (type == "marginal") {
    return(through(stats::pnorm(eta[, 1]), stats::dnorm(eta[, 1])))
  }
  rates <- function(k) family$linfo[[k]]$mu.eta(eta[, k])
  switch(
    family$family,
    gaulss = through(apply_links(family, eta), cbind(rates(1), rates(2))),
    gammals = through(family$predict(family, eta = eta)$fit, cbind(exp(eta[, 1]), rates(2))),
    multinom = family$predict(family, eta = eta),
    list(fit = conditional_risk(family, eta, score_values(family, frame), FALSE, session)$risk)
  )
}

# A response that depends on several predictors needs their covariances too, for which chunks of the
# model matrix serve.
crossed_response <- function(object, x, offsets, frame, covariance, session) {
  family <- object$family
  columns <- predictor_columns(object)
  if (family$family == "multinom") {
    return(family$predict(
      family,
      TRUE,
      X = structure(x, lpi = columns),
      beta = object$coefficients,
      off = offsets,
      Vb = covariance
    ))
  }
  eta <- do.call(
    cbind,
    Map(
      function(own, offset) x[, own, drop = FALSE] %*% object$coefficients[own] + offset,
      columns,
      offsets
    )
  )
  found <- conditional_risk(family, eta, score_values(family, frame), TRUE, session)
  x <- coefficient_gradients(x, found$gradient, columns)
  list(fit = found$risk, se.fit = found$risk * sqrt(pmax(rowSums((x %*% covariance) * x), 0)))
}

# From gradients in each row's coordinates to gradients in the coefficients.
coefficient_gradients <- function(x, gradients, columns) {
  for (k in seq_along(columns)) {
    x[, columns[[k]]] <- x[, columns[[k]]] * gradients[, k]
  }
  x[, -unlist(columns)] <- gradients[, -seq_along(columns)]
  x
}

# Binds the rows of each of the results of `work`.
by_chunks <- function(rows, work, size = 16384) {
  n <- nrow(rows$frame)
  found <- lapply(seq(0, max(n - 1, 0), by = size), function(first) {
    own <- first + seq_len(min(size, n - first))
    frame <- structure(
      lapply(rows$frame, take_rows, own),
      class = "data.frame",
      row.names = seq_along(own)
    )
    work(new_rows(frame, rows$threads))
  })
  do.call(Map, c(list(function(...) if (is.matrix(..1)) rbind(...) else c(...)), found))
}
