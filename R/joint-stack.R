# Several linear predictors' blocks, working models and designs, as one of each.

# Each predictor's blocks, and then its offset as one more.
stack_blocks <- function(designs, offsets, margins) {
  parts <- Map(
    function(design, offset) {
      c(design$blocks, if (!is.null(offset)) list(add_margin(margins, stored_margin(list(offset)))))
    },
    designs,
    offsets
  )
  owners <- Map(
    function(part, design, k) ifelse(seq_along(part) > length(design$blocks), -k, k),
    parts,
    designs,
    seq_along(parts)
  )
  structure(unlist(parts, recursive = FALSE), predictors = unlist(owners))
}

stack_models <- function(models, blocks) {
  each <- function(name) pluck(models, name)
  joined <- function(name) do.call(c, each(name))
  before <- function(counts) cumsum(c(0L, counts))[seq_along(counts)]
  penalties <- each("penalties")
  coupled <- spans(lengths(each("coupled")))
  couplings <- array(0, c(rep(sum(lengths(coupled)), 2), length(joined("owner"))))
  for (k in seq_along(models)) {
    couplings[coupled[[k]], coupled[[k]], column_spans(penalties)[[k]]] <- models[[k]]$couplings
  }
  stacked <- list(
    blocks = blocks,
    maps = do.call(
      c,
      lapply(models, function(model) c(model$maps, if (model$has_offset) list(matrix(0, 1, 0))))
    ),
    penalties = as_dense(penalties),
    coupled = unlist(Map(`+`, each("coupled"), before(vapply(penalties, nrow, 0L)))),
    couplings = couplings,
    owner = unlist(Map(
      function(owner, shift) owner + shift * (owner >= 0),
      each("owner"),
      before(joined("n_rho"))
    )),
    stride = subsample_stride(models[[1]]$n_used, length(joined("beta"))),
    separable = models[[1]]$separable
  )
  for (name in c("forward", "inverse", "beta", "safe_beta", "outer", "fixed")) {
    stacked[[name]] <- joined(name)
  }
  for (name in c("log_jacobian", "null_dimension", "n_rho")) {
    stacked[[name]] <- sum(joined(name))
  }
  c(stacked, models[[1]][c("n_used", "constant_weights", "canonical", "method", "scale", "gamma")])
}

# One design with gam()'s names and numbering.
stack_designs <- function(designs) {
  each <- function(name) pluck(designs, name)
  columns <- spans(lengths(each("names")))
  penalties <- spans(lengths(each("links")))
  parameters <- spans(lengths(each("sp")))
  for (k in seq_along(designs)[-1]) {
    design <- designs[[k]]
    parametric <- seq_along(design[["assign"]])
    design$names[parametric] <- sprintf("%s.%d", design$names[parametric], k - 1)
    design$links[] <- parameters[[k]][design$links]
    design$smooths <- lapply(design$smooths, function(smooth) {
      smooth[c("first.para", "last.para")] <- columns[[k]][c(smooth$first.para, smooth$last.para)]
      if (length(smooth[["S"]]) > 0) {
        smooth[c("first.sp", "last.sp")] <- penalties[[k]][c(smooth$first.sp, smooth$last.sp)]
      }
      smooth
    })
    designs[[k]] <- design
  }
  changes <- Map(function(change, own) change %||% diag(length(own)), each("recentring"), columns)
  stacked <- for_names(c("names", "sp", "links", "smooths", "means"), function(name) {
    do.call(c, each(name))
  })
  c(
    stacked,
    designs[[1]][c("pterms", "maps")],
    list(
      contrasts = do.call(c, each("contrasts")),
      recentring = if (any(lengths(each("recentring")) > 0)) as_dense(changes)
    )
  )
}
