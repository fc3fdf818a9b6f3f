# Which smoothing parameter each penalty has, and where it starts.

# `paraPen` as terms with the fields that a smooth has for its penalties.
parametric_penalties <- function(penalties, pterms, assign) {
  labels <- attr(pterms, "term.labels")
  if (
    length(penalties) > 0 && (!is.list(penalties) || !all((names(penalties) %||% "") %in% labels))
  ) {
    abort("argument", "`paraPen` must be a list, named by parametric term: %s.", quoted(labels))
  }
  lapply(intersect(labels, names(penalties)), function(label) {
    given <- as.list(penalties[[label]])
    if (!is.null(given[["L"]])) {
      abort("unsupported", "`L` in `paraPen` is not supported.")
    }
    columns <- which(assign == match(label, labels))
    matrices <- unname(given[!(names(given) %||% character(length(given))) %in% c("sp", "rank")])
    ranks <- vapply(matrices, penalty_rank, 0, size = length(columns), label = label)
    list(
      label = label,
      S = matrices,
      rank = given[["rank"]] %||% ranks,
      sp = given[["sp"]],
      first.para = min(columns),
      last.para = max(columns)
    )
  })
}

penalty_rank <- function(penalty, size, label) {
  valid <- is.numeric(penalty) &&
    identical(dim(penalty), c(size, size)) &&
    all(is.finite(penalty)) &&
    isSymmetric(unname(penalty))
  values <- if (valid) eigen(penalty, symmetric = TRUE, only.values = TRUE)$values
  if (!valid || values[1] <= 0 || values[size] < -1e-8 * values[1]) {
    abort(
      "argument",
      "`paraPen` for `%s` must hold positive semidefinite matrices of %d by %d.",
      label,
      size,
      size
    )
  }
  sum(values > 10 * .Machine$double.eps * values[1])
}

penalty_names <- function(term) {
  count <- length(term[["S"]])
  if (count == 1) {
    term$label
  } else {
    sprintf("%s%s", term$label, names(term[["S"]]) %||% seq_len(count))
  }
}

# Gives each smooth its place among the coefficients and the smoothing parameters, as gam() does.
# Returns the `smooths`; all the `penalised` terms; `sp`, named, with a negative entry for each one
# to be estimated; and `links`, the entry of `sp` for each penalty.
index_penalties <- function(parametric, smooths, n_parametric, sp) {
  columns <- spans(c(n_parametric, vapply(smooths, function(smooth) smooth$df, 0)))[-1]
  smooths <- Map(
    function(smooth, own) replace(smooth, c("first.para", "last.para"), range(own)),
    smooths,
    columns
  )
  terms <- c(parametric, smooths)
  counts <- vapply(terms, function(term) length(term[["S"]]), 0)
  ids <- spec_ids(terms)
  leader <- ifelse(is.na(ids), seq_along(terms), match(ids, ids))
  leads <- leader == seq_along(terms)
  if (any(counts > counts[leader])) {
    abort(
      "term",
      "`%s` has more penalties than the first term with its `id`.",
      terms[[which(counts > counts[leader])[1]]]$label
    )
  }
  links <- Map(function(own, count) own[seq_len(count)], spans(counts * leads)[leader], counts)
  sp <- check_sp(sp %||% rep(-1, sum(counts[leads])), sum(counts[leads]), "the model")
  names(sp) <- as.character(unlist(lapply(terms[leads], penalty_names)))
  for (i in which(leads & counts > 0)) {
    given <- terms[[i]][["sp"]]
    if (!is.null(given)) sp[links[[i]]] <- check_sp(given, counts[i], quoted(terms[[i]]$label))
  }
  own <- seq_along(smooths) + length(parametric)
  smooths <- Map(
    function(smooth, link, place) {
      if (length(link) > 0) {
        smooth[c("sp", "first.sp", "last.sp")] <- list(sp[link], min(place), max(place))
      }
      smooth
    },
    smooths,
    links[own],
    spans(counts[own])
  )
  list(
    smooths = smooths,
    penalised = terms[counts > 0],
    parametric_penalties = parametric,
    sp = sp,
    links = stats::setNames(as.integer(unlist(links)), unlist(lapply(terms, penalty_names)))
  )
}

check_sp <- function(sp, count, owner) {
  if (!is.numeric(sp) || !all(is.finite(sp))) {
    abort("argument", "`sp` must be finite numbers; a negative one is estimated.")
  }
  if (length(sp) != count) {
    abort(
      "argument",
      "`sp` has length %d, but %s has %d smoothing parameters.",
      length(sp),
      owner,
      count
    )
  }
  as.double(sp)
}

# The `paraPen` field of a gam.
describe_parametric_penalties <- function(design) {
  terms <- design$parametric_penalties
  field <- function(get) unlist(lapply(terms, get), recursive = FALSE)
  penalties <- field(function(term) term$S)
  if (length(penalties) > 0) {
    list(
      S = penalties,
      off = field(function(term) rep(term$first.para, length(term$S))),
      sp = design$sp[seq_along(penalties)],
      L = diag(length(penalties)),
      rank = field(function(term) term$rank),
      full.sp.names = field(penalty_names)
    )
  }
}

# mgcv's first guess, which makes each penalty comparable with the data. Starting where gam()
# starts leads to the same optimum when there are several. `information` is the diagonal of X'WX.
# A term's columns may each stand for several `copies`.
initial_sp <- function(terms, information) {
  total <- numeric(length(information))
  penalised <- logical(length(information))
  copies <- rep(1, length(information))
  sp <- numeric()
  for (term in terms) {
    own <- term$first.para:term$last.para
    copies[own] <- term[["copies"]] %||% 1
    for (penalty in term$S) {
      active <- abs(diag(penalty)) > .Machine$double.eps^0.8 * max(abs(penalty))
      guess <- max(mean(information[own][active]), 1e-10 * max(information[own]), 1e-100) /
        mean(diag(penalty)[active])
      total[own] <- total[own] + guess * diag(penalty)
      penalised[own] <- penalised[own] | active
      sp <- c(sp, guess)
    }
  }
  counted <- penalised & information > 0 & total > 0
  ratio <- (total / information)[counted]
  if (length(ratio) == 0) {
    return(sp)
  }
  # The largest power of ten that leaves the data at least 40% of the say.
  factors <- 10^(-20:20)
  shares <- drop(copies[counted] %*% (1 / (1 + tcrossprod(ratio, factors)))) / sum(copies[counted])
  sp * factors[max(1, which(shares >= 0.4))]
}
