# shellcheck shell=bash
# Shared by the scripts in this folder. Installers write to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools_home=${FASTGAM_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/fastgam}
export MAKEFLAGS=${MAKEFLAGS:--j$(getconf _NPROCESSORS_ONLN)}

have() { command -v "$1" >/dev/null; }

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# The kinds of R that this machine can be given, the newest first.
available_flavours() {
  if conda_client >/dev/null; then echo conda; fi
  if have apt-get; then echo debian; fi
  if ! conda_client >/dev/null && ! have apt-get; then
    echo "These scripts get R with micromamba, mamba, conda or apt-get. Install one of them." >&2
    return 1
  fi
}

apt_install() {
  local missing=() package sudo=
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "Installing with apt: ${missing[*]}" >&2
  $sudo apt-get update -qq >&2
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1 missing=() package action=install
  shift
  for package; do
    compgen -G "$prefix/conda-meta/$package-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ -d "$prefix/conda-meta" ] || action=create
  echo "Installing from conda-forge into $prefix: ${missing[*]}" >&2
  "$(conda_client)" $action -y -q -p "$prefix" --override-channels -c conda-forge "${missing[@]}" >&2
}

# Installs what is missing from conda-forge's current R, or from the system's, and puts it on PATH.
use_r() {
  local packages=(mgcv mass cli codetools testthat withr knitr rmarkdown)
  case $1 in
  conda)
    conda_install "$tools_home/conda" r-base "${packages[@]/#/r-}" r-nycflights13 r-lintr pandoc \
      r-marginaleffects r-emmeans r-broom r-arrow r-dplyr r-mirai
    PATH=$tools_home/conda/bin:$PATH
    ;;
  debian)
    apt_install r-base-core r-base-dev "${packages[@]/#/r-cran-}" libopenblas0-pthread pandoc qpdf git
    PATH=/usr/bin:$PATH
    ;;
  *)
    echo "There is no R called '$1'. Use conda or debian." >&2
    return 2
    ;;
  esac
}

# Builds the source package into the current folder, with any options of R CMD build.
build_tarball() {
  R CMD build "$@" "$root" >build.log 2>&1 || { cat build.log && return 1; }
}

# install_into LIBRARY, from the tarball in the current folder.
install_into() {
  mkdir -p "$1"
  R CMD INSTALL -l "$1" fastgam_*.tar.gz >install.log 2>&1 || { cat install.log && return 1; }
}
