# Turns a custom family's C into a source file for the C compiler and for NVRTC.

code_outputs <- c("loglik", "d1", "d2", "d3", "d4")

# Those that inst/kernels/custom.h has over vectors.
vector_functions <- c("exp", "expm1", "log", "log1p", "sqrt", "fabs", "erfc", "sin", "cos", "atan")

code_tokens <- function(code) {
  number <- "\\.?[0-9](?:[eE][+-]|[\\w.])*"
  pattern <- paste0("(?s)/\\*.*?\\*/|//[^\n\\\\]*|\\s+|", number, "|\\w+|[-+*/=]=|\\+\\+|--|.")
  regmatches(code, gregexpr(pattern, code, perl = TRUE))[[1]]
}

is_code_space <- function(tokens) grepl("^(\\s|/[*/])", tokens)

# Whether the code only assigns arithmetic to doubles, and so means the same for a vector of rows.
is_straight_line <- function(tokens) {
  tokens <- tokens[!is_code_space(tokens)]
  following <- c(tokens[-1], "")
  declares <- tokens %in% c("const", "double")
  assigned <- tokens[following == "=" & grepl("^[A-Za-z_]\\w*$", tokens)]
  known <- tokens %in%
    c(assigned, "y", "eta") |
    grepl("^([-+*/]=?|[=(),;]|([0-9]+\\.[0-9]*|\\.[0-9]+|[0-9]{1,9})([eE][+-]?[0-9]+)?)$", tokens) |
    (tokens %in% vector_functions & following == "(")
  nested <- cumsum(tokens == "(") > cumsum(tokens == ")")
  misplaced <- nested & (declares | tokens == "," | endsWith(tokens, "="))
  all(known | declares) && !any(misplaced) && !any(startsWith(tokens, "fg_"))
}

# C does not widen a number to a vector, so each assignment and argument ends by doing that.
over_vectors <- function(tokens) {
  own <- which(!is_code_space(tokens))
  words <- tokens[own]
  ends <- words %in% c(",", ";")
  assignment <- cumsum(ends) - ends
  widened <- own[ends & assignment %in% assignment[words == "="]]
  calls <- own[words %in% vector_functions & c(words[-1], "") == "("]
  tokens[widened] <- paste(" FG_WIDEN", tokens[widened])
  tokens[calls] <- paste0("FG_", toupper(tokens[calls]), "_OF")
  tokens[tokens == "double"] <- "fg_real"
  paste(tokens, collapse = "")
}

wrap_code <- function(code) {
  tokens <- code_tokens(paste(code, collapse = "\n"))
  straight <- is_straight_line(tokens)
  type <- if (straight) "fg_real" else "double"
  lines <- c(
    '#include "custom.h"',
    sprintf("#define %s fg_found[%d]", code_outputs, 0:4),
    sprintf(
      "%2$s void fg_one_row(const %1$s y, const %1$s eta, %1$s *fg_found) {",
      type,
      if (straight) "FG_ROW" else "FG_SHARED"
    ),
    sprintf("  loglik = d1 = d2 = d3 = d4 = FG_UNSET%s;", if (straight) " FG_WIDEN" else ""),
    '#line 1 "code"',
    if (straight) over_vectors(tokens) else code,
    '#line 1 "after the code"',
    "}",
    paste("#undef", code_outputs),
    sprintf("FG_%s_LOGLIK(fg_one_row)", if (straight) "VECTOR" else "SCALAR")
  )
  paste(lines, collapse = "\n")
}
