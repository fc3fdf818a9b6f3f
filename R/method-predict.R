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
  covariance <- if (check_flag(se.fit, "se.fit")) prediction_covariance(object, unconditional)
  with_session(device, threads, fastgam_control(cache_mb = 0), function(session) {
    if (is_joint(object)) {
      return(predict_joint(
        object,
        newdata,
        type,
        covariance,
        terms,
        exclude,
        na.action,
        iterms.type,
        session
      ))
    }
    rows <- if (is.null(newdata)) {
      new_rows(object$model, session$threads)
    } else {
      prediction_rows(
        object,
        newdata,
        wanted_smooths(object, terms, exclude),
        na.action,
        session$threads
      )
    }
    design <- prediction_design(object, rows, terms, exclude, session, type != "lpmatrix")
    result <- switch(
      type,
      link = ,
      response = predict_mean(object, design, covariance, type == "response"),
      terms = ,
      iterms = predict_terms(object, design, covariance, type == "iterms", iterms.type),
      lpmatrix = list(fit = predict_matrix(object, design))
    )
    result <- lapply(result, label_rows, frame = rows$frame)
    if (type == "lpmatrix") {
      offset <- if (is.null(design$offset)) {
        0
      } else {
        stats::napredict(attr(rows$frame, "na.action"), design$offset)
      }
      return(structure(result$fit, model.offset = offset))
    }
    if (!se.fit) {
      result <- result$fit
    }
    if (type %in% c("terms", "iterms") && attr(object$pterms, "intercept")) {
      attr(result, "constant") <- object$coefficients[1]
    }
    result
  })
}

prediction_covariance <- function(object, unconditional) {
  if (check_flag(unconditional, "unconditional") && is.null(object$Vc)) {
    warn("covariance", "No smoothing parameter was estimated, so `unconditional` has no effect.")
  }
  (if (unconditional) object$Vc) %||% object$Vp
}

is_wanted <- function(labels, terms, exclude) labels %in% setdiff(terms %||% labels, exclude)

wanted_smooths <- function(object, terms, exclude) {
  Filter(function(smooth) is_wanted(smooth$label, terms, exclude), object$smooth)
}

# The parametric terms of a later linear predictor have a `suffix`.
term_labels <- function(object) {
  c(
    paste0(c("(Intercept)", attr(object$pterms, "term.labels")), object[["suffix"]]),
    vapply(object$smooth, function(smooth) smooth$label, "")
  )
}

warn_of_unknown_terms <- function(given, labels) {
  if (!all(given %in% labels)) {
    warn("terms", "The model has no term %s.", quoted(setdiff(given, labels)))
  }
}

# Names the rows, and puts back those that were missing.
label_rows <- function(x, frame) {
  labels <- as.character(attr(frame, "row.names"))
  if (is.matrix(x)) {
    rownames(x) <- labels
  } else {
    names(x) <- labels
  }
  stats::napredict(attr(frame, "na.action"), x)
}

# One part for the intercept and for each term: its `label`, `blocks`, coefficient `columns`, and
# the `map` between those two. Parts that the caller leaves out are not `wanted`. With `pooling`,
# an eliminated term's part has the columns of one level.
prediction_design <- function(object, rows, terms, exclude, session, pooling = FALSE) {
  margins <- new_margins()
  parametric <- parametric_design(object$pterms, rows, margins, object$contrasts)
  raw <- spans(vapply(parametric$blocks, block_columns, 0, margins = margins))
  labels <- term_labels(object)
  parts <- lapply(seq_along(parametric$blocks), function(i) {
    own <- unique(c(1, i))
    columns <- which(parametric$assign == i - 1)
    map <- parametric$map[unlist(raw[own]), columns, drop = FALSE]
    list(label = labels[i], blocks = parametric$blocks[own], columns = columns, map = map)
  })
  warn_of_unknown_terms(c(terms, exclude), labels)
  wanted <- is_wanted(labels, terms, exclude)

  place <- function(smooth) {
    design <- place_smooth(smooth, rows, margins, session)
    level <- by_position(smooth, rows)
    design$map <- kronecker(seq_len(level[2]) == level[1], constrain(smooth, design$map))
    list(
      label = smooth$label,
      blocks = list(design$block),
      columns = smooth$first.para:smooth$last.para,
      map = design$map
    )
  }
  smooths <- lapply(wanted_smooths(object, terms, exclude), function(smooth) {
    position <- eliminated_position(object, smooth)
    if (!is.na(position) && pooling) {
      return(level_part(object, position, rows, margins, place))
    }
    if (!is.na(position)) {
      check_level_matrix(smooth)
    }
    place(smooth)
  })
  parts <- c(parts[wanted[seq_along(parts)]], smooths)
  if (!is.null(terms)) {
    parts <- parts[order(match(vapply(parts, function(part) part$label, ""), terms))]
  }
  ones <- list(blocks = parametric$blocks[1], columns = integer(), map = matrix(0, 1, 0))
  whole <- join_parts(c(list(ones), parts), margins)

  list(
    parts = parts,
    ones = ones,
    whole = whole,
    margins = margins,
    offset = formula_offset(object$pterms, rows),
    argument_offset = as.vector(rows$frame[["(offset)"]]),
    engine = open_engine(
      session,
      nrow(rows$frame),
      margins,
      no_response,
      whole$blocks
    )
  )
}

# Several parts as one, in which a block that they share appears once.
join_parts <- function(parts, margins) {
  blocks <- unique(unlist(lapply(parts, function(part) part$blocks), recursive = FALSE))
  blocks <- blocks[order(vapply(blocks, has_levels, NA))]
  raw <- spans(vapply(blocks, block_columns, 0, margins = margins))
  columns <- lapply(parts, function(part) part$columns)
  at <- spans(lengths(columns))
  map <- matrix(0, sum(lengths(raw)), sum(lengths(columns)))
  for (i in seq_along(parts)) {
    map[unlist(raw[match(parts[[i]]$blocks, blocks)]), at[[i]]] <- parts[[i]]$map
  }
  levels <- Find(Negate(is.null), lapply(parts, function(part) part[["levels"]]))
  list(blocks = blocks, columns = unlist(columns), map = map, levels = levels)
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
    vapply(object$smooth, function(smooth) smooth$label, "")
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
  labels <- vapply(parts, function(part) part$label, "")
  lapply(stats::setNames(nm = c("fit", if (!is.null(covariance)) "se.fit")), function(name) {
    values <- as.double(unlist(lapply(columns, function(column) column[[name]])))
    structure(values, dim = c(design$engine$n, length(parts)), dimnames = list(NULL, labels))
  })
}

predict_matrix <- function(object, design) {
  advice <- "Predict fewer rows at a time."
  check_matrix_memory(design$engine$n, length(object$coefficients), "The model matrix", advice)
  x <- matrix(
    0,
    design$engine$n,
    length(object$coefficients),
    dimnames = list(NULL, names(object$coefficients))
  )
  for (part in design$parts) {
    found <- run_pass(
      design$engine,
      "predict",
      part$blocks,
      part$map,
      keep = seq_along(part$columns)
    )
    for (j in seq_along(part$columns)) {
      x[, part$columns[j]] <- found$outputs[[j]]
    }
  }
  x
}
