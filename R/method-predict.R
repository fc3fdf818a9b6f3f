#' Predict from a fastgam fit
#'
#' Gives what [mgcv::predict.gam()] gives, from the engine. Only `type = "lpmatrix"` forms the
#' model matrix. A fit made on a GPU predicts just as well without one.
#'
#' @inheritParams fastgam
#' @param object A fit from [fastgam()].
#' @param newdata A data frame or list with the model's predictors; by default, the fitted rows. A
#'   factor level that the fit did not see is an error, except in a random effect or a factor
#'   smooth, where its effect is zero. Shards and Arrow data (see [fastgam_shards]) are read a batch
#'   at a time.
#' @param type `"link"` or `"response"` for the linear predictor or the mean, `"terms"` for each
#'   term's part of the linear predictor, `"iterms"` for the same with standard errors that include
#'   the uncertainty of the overall mean, or `"lpmatrix"` for the model matrix.
#' @param se.fit Whether to return standard errors too.
#' @param terms,exclude The labels of the only terms to include, and of terms to leave out. The
#'   intercept's is `"(Intercept)"`.
#' @param na.action With `na.pass`, a row with a missing predictor gives `NA`; with `na.omit` it is
#'   dropped.
#' @param unconditional Whether standard errors allow for the uncertainty of the smoothing
#'   parameters.
#' @param iterms.type 2 limits the overall mean in `"iterms"` to the parametric terms.
#' @param sink Where each batch of predictions goes, in place of being returned: a function to call
#'   with it, or a new or empty folder in which to write it as a Parquet file. A batch is a data
#'   frame with `fit` and any `se.fit`, or a column for each of theirs if they are matrices.
#' @param columns The names of columns of `newdata`, such as a key, to put in each of those batches.
#' @param ... Not used. Other packages pass arguments here that are meant for other methods.
#' @return The predictions, or with `se.fit` a list of `fit` and `se.fit`. With a `sink`, the number
#'   of rows read, invisibly.
#' @examples
#' fit <- fastgam(Ozone ~ s(Wind) + s(Temp), Gamma("log"), airquality)
#' predict(fit, data.frame(Wind = c(5, 15), Temp = 80), type = "response", se.fit = TRUE)
#' @export
# nolint start: object_name_linter.
predict.fastgam <- function(
  object,
  newdata = NULL,
  type = "link",
  se.fit = FALSE,
  terms = NULL,
  exclude = NULL,
  na.action = stats::na.pass,
  unconditional = FALSE,
  iterms.type = NULL,
  device = getOption("fastgam.device", "auto"),
  threads = getOption("fastgam.threads"),
  ...,
  sink = NULL,
  columns = NULL
) {
  # nolint end
  if (is.null(newdata)) {
    check_has_rows(object, "`predict()` without `newdata`")
  }
  if (is_shard_source(newdata) || !is.null(sink) || !is.null(columns)) {
    return(predict_shards(object, newdata, sink, columns, function(data) {
      predict.fastgam(
        object,
        data,
        type,
        se.fit,
        terms,
        exclude,
        na.action,
        unconditional,
        iterms.type,
        device,
        threads
      )
    }))
  }
  types <- c("link", "response", "terms", "iterms", "lpmatrix")
  type <- check_choice(
    type,
    "type",
    c(types, if (inherits(object$family, "marginal_slope")) "marginal")
  )
  request <- list(
    type = type,
    covariance = if (check_flag(se.fit, "se.fit")) prediction_covariance(object, unconditional),
    terms = terms,
    exclude = exclude,
    na_action = na.action,
    mean_type = iterms.type
  )
  with_session(device, threads, fastgam_control(cache_mb = 0), function(session) {
    (if (is_joint(object)) predict_joint else predict_single)(object, newdata, request, session)
  })
}

predict_single <- function(object, newdata, request, session) {
  type <- request$type
  rows <- if (is.null(newdata)) {
    new_rows(object$model, session$threads)
  } else {
    smooths <- wanted_smooths(object, request$terms, request$exclude)
    prediction_rows(object, newdata, smooths, request$na_action, session$threads)
  }
  pooling <- type != "lpmatrix"
  design <- prediction_design(object, rows, request$terms, request$exclude, session, pooling)
  if (type == "lpmatrix") {
    offset <- reported_offset(design$offset, rows$frame)
    x <- predict_matrix(object, design, labels = row_labels(rows$frame), model.offset = offset)
    dropped <- attr(rows$frame, "na.action")
    return(
      if (is.null(dropped)) x else structure(stats::napredict(dropped, x), model.offset = offset)
    )
  }
  if (type %in% c("link", "response")) {
    result <- predict_mean(object, design, request$covariance, type == "response")
    return(label_result(result, request, rows$frame))
  }
  result <- predict_terms(object, design, request$covariance, type == "iterms", request$mean_type)
  structure(
    label_result(result, request, rows$frame),
    constant = if (attr(object$pterms, "intercept")) object$coefficients[1]
  )
}

prediction_covariance <- function(object, unconditional) {
  if (check_flag(unconditional, "unconditional") && is.null(object$Vc)) {
    warn("covariance", "No smoothing parameter was estimated, so `unconditional` has no effect.")
  }
  (if (unconditional) object$Vc) %||% object$Vp
}

row_labels <- function(frame) as.character(attr(frame, "row.names"))

# Names the rows, and puts back those that were missing.
label_rows <- function(x, frame) {
  labels <- row_labels(frame)
  if (is.matrix(x)) {
    rownames(x) <- labels
  } else {
    names(x) <- labels
  }
  stats::napredict(attr(frame, "na.action"), x)
}

label_result <- function(result, request, frame) {
  result <- lapply(result, label_rows, frame = frame)
  if (is.null(request$covariance)) result$fit else result
}

reported_offset <- function(offset, frame) {
  if (is.null(offset)) 0 else stats::napredict(attr(frame, "na.action"), offset)
}

predict_part <- function(engine, part, coefficients, covariance) {
  inputs <- if (is.null(part[["levels"]])) {
    list(
      coef = part$map %*% coefficients[part$columns],
      form = if (!is.null(covariance)) covariance_sandwich(covariance, part$map, part$columns)
    )
  } else {
    level_part_inputs(part, coefficients, covariance)
  }
  keep <- c(fit = 1L, se.fit = if (!is.null(covariance)) 2L)
  run_pass(engine, "predict", part$blocks, inputs$coef, inputs$form, keep = keep)$outputs
}

predict_mean <- function(object, design, covariance, response) {
  result <- predict_part(design$engine, design$whole, object$coefficients, covariance)
  if (!is.null(design$offset)) {
    # As in predict.gam(), the `offset` argument counts only here: beside an offset() term, at the
    # fitted rows.
    result$fit <- result$fit + design$offset + (design$argument_offset %||% 0)
  }
  if (response && is.function(object$family[["predict"]])) {
    return(predict_by_family(object$family, result))
  }
  if (response && design$engine$n > 0) {
    if (!is.null(covariance)) {
      result$se.fit <- result$se.fit * abs(object$family$mu.eta(result$fit))
    }
    result$fit <- object$family$linkinv(result$fit)
  }
  result
}

# Families such as ocat() predict from a model matrix and a covariance. One column of standard
# errors, with a coefficient of zero and a variance of one, stands in for those.
predict_by_family <- function(family, link) {
  wanted <- !is.null(link$se.fit)
  spread <- cbind(link$se.fit %||% numeric(length(link$fit)))
  found <- family$predict(family, wanted, X = spread, beta = 0, off = link$fit, Vb = diag(1))
  stats::setNames(found[seq_along(link)], names(link))
}

predict_terms <- function(object, design, covariance, with_mean, mean_type) {
  parts <- Filter(function(part) part$label != term_labels(object)[1], design$parts)
  smooths <- stats::setNames(
    object$smooth,
    labels_of(object$smooth)
  )
  means <- object$cmX * (!isTRUE(mean_type == 2) | seq_along(object$cmX) <= object$nsdf)
  columns <- lapply(parts, function(part) {
    result <- predict_part(design$engine, part, object$coefficients, covariance)
    if (with_mean && !is.null(covariance) && isTRUE(attr(smooths[[part$label]], "nCons") > 0)) {
      # The other columns are held at their means.
      others <- design$ones
      others$columns <- setdiff(seq_along(means), part$columns)
      others$map <- rbind(means[others$columns] / (smooths[[part$label]]$meanL1 %||% 1))
      joined <- join_parts(list(others, part), design$margins)
      result$se.fit <- predict_part(design$engine, joined, object$coefficients, covariance)$se.fit
    }
    result
  })
  labels <- labels_of(parts)
  lapply(stats::setNames(nm = c("fit", if (!is.null(covariance)) "se.fit")), function(name) {
    values <- as.double(unlist(pluck(columns, name)))
    structure(values, dim = c(design$engine$n, length(parts)), dimnames = list(NULL, labels))
  })
}
