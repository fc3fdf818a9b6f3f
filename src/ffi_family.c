/* Reads R's description of a family, and the names of the modes. */
#include "ffi.h"

#define NAME_OF(id, name) name,

static const char *const modes[] = {FG_MODES(NAME_OF)};

fg_mode ffi_mode(SEXP name) { return ffi_position(ffi_string(name), modes, FG_N_MODES); }

const char *ffi_mode_name(fg_mode mode) { return modes[mode]; }

static int position_in(SEXP from, const char *field, const char *const *names, int count) {
  return ffi_position(ffi_string(ffi_field(from, field)), names, count);
}

fg_family ffi_family(SEXP from) {
  static const char *const variants[] = {FG_VARIANTS(NAME_OF) "custom"};
  static const char *const distributions[] = {FG_DISTRIBUTIONS(NAME_OF)};
  static const char *const links[] = {FG_LINKS(NAME_OF)};
  const double *limits = ffi_doubles(ffi_field(from, "limits"), 2);
  const fg_family family = {
      .variant = position_in(from, "variant", variants, FG_CUSTOM + 1),
      .distribution = position_in(from, "distribution", distributions, FG_N_DISTRIBUTIONS),
      .link = position_in(from, "link", links, FG_N_LINKS),
      .quasi = (int)ffi_number(from, "quasi"),
      .power = ffi_number(from, "power"),
      .guess = ffi_number(from, "guess"),
      .limits = {limits[0], limits[1]},
      .n_predictors = (int)ffi_number(from, "n_predictors"),
      .n_warp = (int)ffi_number(from, "n_warp"),
      .n_theta = Rf_length(ffi_field(from, "theta"))};
  ffi_require(family.n_theta + family.n_predictors <= FG_MAX_COORDINATES &&
                  family.n_warp <= family.n_theta,
              "A family has too many parameters.");
  return family;
}
