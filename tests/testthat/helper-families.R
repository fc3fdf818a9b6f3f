family_label <- function(family) paste(family$family, family$link)

# Each `draw` takes a signal between about -3 and 3, and keeps the mean inside the link's range.
with_draw <- function(family, draw) {
  family <- substitute(family)
  draw <- substitute(draw)
  function() {
    structure(eval(family), draw = function(eta) eval(draw, list(eta = eta, n = length(eta))))
  }
}

draw_tweedie <- function(mu) {
  stats::rgamma(length(mu), stats::rpois(length(mu), 2 * sqrt(mu)), 2 / sqrt(mu))
}

# Functions, since gam() changes an extended family.
other_families <- list(
  cauchit = with_draw(binomial("cauchit"), rbinom(n, 1, pcauchy(eta))),
  binomial_log = with_draw(binomial("log"), rbinom(n, 1, exp(eta / 4 - 1.6))),
  gaussian_log = with_draw(gaussian("log"), rnorm(n, exp(2 + eta / 2), 0.7)),
  gaussian_inverse = with_draw(gaussian("inverse"), rnorm(n, 1 / (5 + eta), 0.02)),
  poisson_sqrt = with_draw(poisson("sqrt"), rpois(n, (5 + eta)^2)),
  poisson_identity = with_draw(poisson("identity"), rpois(n, 20 + 4 * eta)),
  gamma_inverse = with_draw(Gamma(), rgamma(n, 30, 30 * (5 + eta))),
  gamma_identity = with_draw(Gamma("identity"), rgamma(n, 20, 20 / (5 + eta))),
  inverse_gaussian = with_draw(inverse.gaussian(), rgamma(n, 200, 200 * sqrt(6 + eta))),
  inverse_gaussian_log = with_draw(inverse.gaussian("log"), rgamma(n, 10, 10 / exp(eta / 2))),
  quasipoisson = with_draw(quasipoisson(), rnbinom(n, 4, mu = exp(1 + eta))),
  quasibinomial = with_draw(quasibinomial("probit"), rbeta(n, 6 * plogis(eta), 6 * plogis(-eta))),
  quasi_power = with_draw(quasi(power(1 / 3), "mu^2"), rgamma(n, 9, 9 / (5 + eta)^3)),
  quasi_logit = with_draw(quasi("logit", "constant"), rbeta(n, 9 * plogis(eta), 9 * plogis(-eta))),
  negbin = with_draw(negbin(3), rnbinom(n, 3, mu = exp(1 + eta))),
  tweedie = with_draw(Tweedie(1.3), draw_tweedie(exp(eta))),
  tweedie_two = with_draw(Tweedie(2), rgamma(n, 4, 4 / exp(eta))),
  nb = with_draw(nb(), rnbinom(n, 3, mu = exp(1 + eta))),
  nb_sqrt = with_draw(nb(link = "sqrt"), rnbinom(n, 20, mu = (5 + eta)^2)),
  nb_fixed = with_draw(nb(2), rnbinom(n, 3, mu = exp(1 + eta))),
  tw = with_draw(tw(), draw_tweedie(exp(eta))),
  betar = with_draw(betar(), rbeta(n, 12 * plogis(eta), 12 * plogis(-eta))),
  betar_cloglog = with_draw(betar(link = "cloglog"), rbeta(n, 30 * plogis(eta), 30 * plogis(-eta))),
  scat = with_draw(scat(), eta + 0.4 * rt(n, 5)),
  scat_log = with_draw(scat(link = "log"), exp(3 + eta / 3) + rt(n, 5)),
  ocat = with_draw(ocat(R = 5), findInterval(1.5 * eta + rlogis(n), c(-1.5, -0.5, 0.5, 2)) + 1)
)

# Half the deviance and its four derivatives in eta.
row_derivatives <- function(family, y, eta) {
  rows <- in_session(function(session) detail_rows(session, describe_family(family), y, eta))
  cbind(rows$deviance / 2, -rows$grad_eta, rows$w_hessian, rows$w1, rows$w2)
}

# The six commonest families, written as expressions and as C.
written_families <- list(
  gaussian = custom_family("gaussian", quote(dnorm(y, eta, log = TRUE)), quote(eta)),
  poisson = custom_family("poisson", quote(y * eta - exp(eta)), quote(exp(eta))),
  gamma = custom_family("gamma", quote(-y / mu - eta), quote(exp(eta))),
  logit = custom_family("logit", quote(y * eta - log1p(exp(eta))), quote(plogis(eta))),
  probit = custom_family("probit", ~ pnorm((2 * y - 1) * eta, log.p = TRUE), ~ pnorm(eta)),
  cloglog = custom_family("cloglog", ~ y * log(mu) - (1 - y) * exp(eta), ~ -expm1(-exp(eta)))
)

coded_families <- Map(
  function(written, code) {
    custom_family(written$family, code = code, linkinv = body(written$linkinv)[[2]])
  },
  written_families,
  c(
    "d1 = y - eta; loglik = -d1 * d1 / 2; d2 = -1; d3 = d4 = 0;",
    "const double mu = exp(eta); loglik = y * eta - mu; d1 = y - mu; d2 = d3 = d4 = -mu;",
    "const double r = y * exp(-eta); loglik = -r - eta; d1 = r - 1; d2 = d4 = -r; d3 = r;",
    "const double mu = 1 / (1 + exp(-eta)), w = mu * (1 - mu);
     loglik = log(y > 0 ? mu : 1 - mu);
     d1 = y - mu; d2 = -w; d3 = w * (2 * mu - 1); d4 = w * (6 * w - 1);",
    "const double sign = 2 * y - 1, x = sign * eta, p = erfc(-x * 0.7071067811865476) / 2;
     const double m = 0.3989422804014327 * exp(-x * x / 2) / p, w = m * (x + m);
     const double w1 = m * (1 - w) - w * (x + m);
     loglik = log(p); d1 = sign * m; d2 = -w; d3 = -sign * w1;
     d4 = 2 * w * (1 - w) + w1 * (x + 2 * m);",
    "const double t = exp(eta);
     loglik = d1 = d2 = d3 = d4 = -t;
     if (y == 0) return;
     const double mu = -expm1(-t), r = t * (1 - mu) / mu, e = t + r - 1, w = r * e;
     const double w1 = r * (t - w) - w * e;
     loglik = log(mu); d1 = r; d2 = -w; d3 = -w1; d4 = 2 * w * (t - w) - r * (t - w1) + w1 * e;"
  )
)

# No distribution, but it uses each function that an expression may. For 0 < eta < 3 and y > 0.
every_function <- quote({
  a <- abs(eta - 4) +
    pmin(eta, 9) * pmax(y, eta - 9) +
    ifelse(y > 1 & !(y >= 5 | y == 2), eta^2.5, -eta^-2)
  b <- if (y != 3) sqrt(eta) * atan(eta) else sin(eta) / cos(eta / 4)
  a +
    b +
    sinh(eta) -
    cosh(eta) * tanh(eta) +
    expm1(-eta) * log1p(eta) +
    y^eta +
    gamma(eta) +
    lchoose(eta + y, y) +
    lbeta(eta, 14 + y) +
    plogis(eta, 1, y, FALSE) +
    pnorm(y, eta, lower.tail = FALSE) +
    dnorm(y, sd = eta) +
    dpois(y, eta, log = TRUE) +
    stats::plogis(-eta, log.p = TRUE) * pi * (y <= 2)
})

every_function_family <- function() custom_family("all", every_function, quote(eta))
