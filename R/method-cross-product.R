# What stands in for the model matrix X, wherever only its cross-product matters.

# A matrix whose cross-product is X' diag(weights) X over the fitted rows. `weights` is NULL or
# has no negative values.
model_matrix_root <- function(object, weights, device, threads) {
  with_session(device, threads, fastgam_control(cache_mb = 0), function(session) {
    rows <- new_rows(object$model, session$threads)
    design <- prediction_design(object, rows, terms = NULL, exclude = NULL, session)
    whole <- design$whole
    weighted <- c(no_response, list(prior = weights))
    engine <- open_engine(session, nrow(object$model), design$margins, weighted, whole$blocks)
    # The engine's columns are centred and scaled, so their cross-product is the one to factorise.
    root <- gram_root(run_pass(engine, "start", whole$blocks, gram = TRUE)$gram)
    times(root, whole$map[, order(whole$columns), drop = FALSE])
  })
}
