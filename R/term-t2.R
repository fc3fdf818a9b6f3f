# gam() fits a t2() term with only its unpenalised columns centred, and then reports it as centred
# over the data, moving a constant to the parametric terms.

# `smooth` has `centred`, the same smooth under the second constraint.
is_recentred <- function(smooth) !is.null(smooth[["centred"]]) && is.null(attr(smooth, "del.index"))

# The coefficients, parametric first, that give each column of `fitted` from those of `centred`.
# NULL if the parametric terms cannot take up the difference.
recentring <- function(term, parametric, rows, engine) {
  centred <- term
  centred$smooths <- lapply(term$smooths, function(smooth) smooth$centred)
  root <- gram_root(
    run_pass(engine, "moments", c(parametric$blocks, list(term$block)), gram = TRUE)$gram / engine$n
  )
  # The penalised coefficients stay as they are, which settles the answer even where data are few.
  columns_of <- function(term) {
    penalised <- lapply(term$smooths, function(smooth) {
      constrain(smooth, diag(ncol(term$map)))[seq_len(sum(smooth$rank)), , drop = FALSE]
    })
    rbind(
      root %*% as_dense(c(list(parametric$map), term_maps(term, rows))),
      as_dense(c(list(parametric$map[0, , drop = FALSE]), penalised))
    )
  }
  fitted <- columns_of(term)[, -seq_len(ncol(parametric$map)), drop = FALSE]
  decomposition <- qr(columns_of(centred), tol = 1e-10)
  if (max(abs(qr.resid(decomposition, fitted))) > 1e-6 * max(abs(fitted))) {
    return(NULL)
  }
  coefficients <- qr.coef(decomposition, fitted)
  replace(coefficients, is.na(coefficients), 0)
}

# Returns the `smooths` as they are to be reported, and the matrix that takes the fitted
# coefficients to theirs, or NULL.
recentre_terms <- function(terms, smooths, parametric, rows, engine) {
  owners <- spans(vapply(terms, function(term) length(term$smooths), 0))
  change <- NULL
  for (i in seq_along(terms)) {
    wanted <- ncol(parametric$map) > 0 && all(vapply(terms[[i]]$smooths, is_recentred, NA))
    found <- if (wanted) recentring(terms[[i]], parametric, rows, engine)
    if (is.null(found)) {
      next
    }
    own <- smooths[[min(owners[[i]])]]$first.para:smooths[[max(owners[[i]])]]$last.para
    change <- change %||% diag(smooths[[length(smooths)]]$last.para)
    change[c(seq_len(ncol(parametric$map)), own), own] <- found
    for (j in owners[[i]]) {
      for (name in c("qrc", "indi")) {
        attr(smooths[[j]], name) <- attr(smooths[[j]]$centred, name)
      }
    }
  }
  list(smooths = lapply(smooths, `[[<-`, "centred", NULL), recentring = change)
}

recentre_fields <- function(fields, change) {
  if (is.null(change)) {
    return(fields)
  }
  fields$coefficients[] <- change %*% fields$coefficients
  fields$cmX <- solve(t(change), fields$cmX, tol = 0)
  for (name in intersect(c("Vp", "Ve", "Vc"), names(fields))) {
    fields[[name]] <- block_sandwich(list(change), fields[[name]])
  }
  fields
}
