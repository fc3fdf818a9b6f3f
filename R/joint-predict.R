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

predictor_views <- function(object, covariance = NULL) {
  lapply(seq_along(object$pterms), predictor_view, object = object, covariance = covariance)
}

predictor_designs <- function(views, rows, session, terms = NULL, exclude = NULL) {
  lapply(views, function(view) {
    own <- term_labels(view)
    wanted <- if (!is.null(terms)) intersect(terms, own)
    prediction_design(view, rows, wanted, intersect(exclude, own), session)
  })
}

predict_joint <- function(object, newdata, request, session) {
  type <- request$type
  # Other packages change the coefficients, to differentiate predictions.
  family <- object$family <- with_deviation_coefficients(
    object$family,
    object$smooth,
    object$coefficients
  )
  views <- predictor_views(object, request$covariance)
  warn_of_unknown_terms(c(request$terms, request$exclude), unlist(lapply(views, term_labels)))
  smooths <- do.call(c, lapply(views, wanted_smooths, request$terms, request$exclude))
  conditional <- type == "response" && inherits(family, "marginal_slope")
  rows <- joint_prediction_rows(
    object,
    newdata,
    smooths,
    conditional,
    request$na_action,
    session$threads
  )
  designs <- predictor_designs(views, rows, session, request$terms, request$exclude)
  if (type == "lpmatrix") {
    return(joint_matrix(object, views, designs, rows$frame))
  }
  crossed <- type == "response" &&
    !is.null(request$covariance) &&
    (conditional || family$family == "multinom")
  result <- if (type %in% c("terms", "iterms")) {
    joint_terms(views, designs, smooths, request)
  } else if (crossed) {
    crossed_response(object, views, designs, rows$frame, request$covariance, session)
  } else {
    links <- Map(predict_mean, views, designs, pluck(views, "covariance"), FALSE)
    from_link(family, bind_each(links, cbind), type, rows$frame, session)
  }
  label_result(result, request, rows$frame)
}

# A deviation's columns are zero.
joint_matrix <- function(object, views, designs, frame) {
  x <- Map(predict_matrix, views, designs)
  rest <- matrix(0, nrow(frame), length(object$coefficients) - sum(vapply(x, ncol, 0)))
  x <- do.call(cbind, c(x, list(rest)))
  colnames(x) <- names(object$coefficients)
  structure(
    label_rows(x, frame),
    lpi = predictor_columns(object),
    model.offset = lapply(designs, function(design) reported_offset(design$offset, frame))
  )
}

# As in predict.gam(), all the parametric terms come first.
joint_terms <- function(views, designs, smooths, request) {
  each <- Map(views, designs, f = function(view, design) {
    predict_terms(view, design, view$covariance, request$type == "iterms", request$mean_type)
  })
  result <- bind_each(each, cbind)
  labels <- colnames(result$fit)
  smooth <- labels %in% labels_of(smooths)
  order <- order(if (is.null(request$terms)) smooth else match(labels, request$terms))
  lapply(result, function(x) x[, order, drop = FALSE])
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
    multinom = list(fit = category_probabilities(eta)),
    list(fit = conditional_risk(family, eta, score_values(family, frame), FALSE, session)$risk)
  )
}

# A response that depends on several predictors needs their covariances too, for which chunks of the
# model matrix serve.
crossed_response <- function(object, views, designs, frame, covariance, session) {
  family <- object$family
  link <- Map(function(view, design) predict_mean(view, design, NULL, FALSE)$fit, views, designs)
  eta <- do.call(cbind, link)
  if (family$family == "multinom") {
    fit <- category_probabilities(eta)
    gradients <- function(rows) category_gradients(fit[rows, , drop = FALSE])
  } else {
    found <- conditional_risk(family, eta, score_values(family, frame), TRUE, session)
    fit <- found$risk
    gradients <- function(rows) list(fit[rows] * found$gradient[rows, , drop = FALSE])
  }
  columns <- predictor_columns(object)
  variances <- lapply(row_chunks(nrow(eta)), function(chunk) {
    x <- Map(predict_matrix, views, designs, list(chunk))
    variance <- coordinate_variance(x, columns, covariance)
    do.call(cbind, lapply(gradients(chunk$rows), variance))
  })
  se <- sqrt(pmax(do.call(rbind, variances), 0))
  list(fit = fit, se.fit = if (is.matrix(fit)) se else se[, 1])
}

category_probabilities <- function(eta) {
  eta <- cbind(numeric(nrow(eta)), unname(eta))
  odds <- exp(eta - eta[cbind(seq_len(nrow(eta)), max.col(eta, "first"))])
  odds / rowSums(odds)
}

# For each category, the gradients of its probability in the linear predictors.
category_gradients <- function(probabilities) {
  others <- probabilities[, -1, drop = FALSE]
  lapply(seq_len(ncol(probabilities)), function(j) {
    probabilities[, j] * ((col(others) + 1 == j) - others)
  })
}

# The function that gives g'Cg for each row's gradient g, where C is the covariance of the row's
# coordinates: its linear predictors, whose model matrices are `x`, and then any other coefficients.
coordinate_variance <- function(x, columns, covariance) {
  rest <- seq_len(nrow(covariance))[-unlist(columns)]
  leading <- seq_along(x)
  across <- Map(function(x, own) x %*% covariance[own, , drop = FALSE], x, columns)
  between <- lapply(across, function(product) {
    own <- Map(function(x, own) rowSums(product[, own, drop = FALSE] * x), x, columns)
    cbind(do.call(cbind, own), 2 * product[, rest, drop = FALSE])
  })
  function(gradient) {
    others <- gradient[, -leading, drop = FALSE]
    total <- rowSums((others %*% covariance[rest, rest, drop = FALSE]) * others)
    for (k in leading) {
      total <- total + gradient[, k] * rowSums(between[[k]] * gradient)
    }
    total
  }
}
