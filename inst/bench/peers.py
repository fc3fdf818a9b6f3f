"""Times one fit by a Python peer, for peers.R.

    python peers.py FOLDER PEER MODE LIMIT REPEATS

FOLDER holds model.csv, with a row for each covariate of each term, and each column of the data as
raw doubles. The times, the peak memory and the linear predictor go to FOLDER/result.
A fitter below prepares its inputs and returns two functions: the fit, which is timed, and the
linear predictor of that fit at some rows.
"""

import csv
import importlib.metadata
import itertools
import math
import signal
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy


class Inexpressible(Exception):
    """The peer has no way to state the model."""


def gamfit_fitter(terms, family, link, data, _mode):
    import gamfit

    bases = {"tp": "tps", "cr": "cr", "ps": "ps", "cc": "cyclic"}

    def written(term):
        names, first = ", ".join(margin["name"] for margin in term), term[0]
        if first["kind"] in ("factor", "linear"):
            return names
        options = f'bs="{bases[first["basis"]]}", k={first["k"]}'
        if first["basis"] == "cc":
            origins = [float(margin["lower"]) for margin in term]
            periods = [float(margin["upper"]) - float(margin["lower"]) for margin in term]
            options += f", origin={origins}, period={periods}"
        return f"{first['kind']}({names}, {options})"

    data = dict(data)
    for term in terms:
        if term[0]["kind"] == "factor":
            data[term[0]["name"]] = numpy.char.mod("level%d", data[term[0]["name"]])
    formula = "y ~ " + " + ".join(map(written, terms))

    def predictor(fit, rows):
        some = {name: column[rows] for name, column in data.items()}
        return fit.predict(some, return_type="dict")["linear_predictor_plugin"]

    return lambda: gamfit.fit(data, formula, family=family, link=link), predictor


def mgcv_rust_fitter(terms, family, link, data, mode):
    import mgcv_rust

    if any(len(term) > 1 for term in terms):
        raise Inexpressible("no smooths of several covariates")
    # Its one penalized spline is `cr`, and a factor is a set of linear terms.
    columns, sizes, bases = {}, {}, {}
    for (margin,) in terms:
        name, x = margin["name"], data[margin["name"]]
        if margin["kind"] == "s":
            columns[name], sizes[name] = x, int(margin["k"])
            continue
        linear = [x] if margin["kind"] == "linear" else [x == v for v in numpy.unique(x)[1:]]
        for i, column in enumerate(linear):
            columns[f"{name}_{i}"], bases[f"{name}_{i}"] = column, "parametric"
    matrix = numpy.column_stack(list(columns.values())).astype(float)

    def fit():
        return mgcv_rust.Gam(
            predictors=list(columns),
            family=family,
            link=link,
            term_k_mapping=sizes,
            predictor_basis_map=bases,
            method=mode.removeprefix("discrete_"),
            discrete=mode.startswith("discrete_"),
        ).fit(matrix, data["y"])

    return fit, lambda fit, rows: fit.predict(matrix[rows], scale="link")


def pygam_fitter(terms, family, link, data, mode):
    import pygam

    if link not in pygam.links.LINKS:
        raise Inexpressible(f"no {link} link")
    names = [name for name in data if name != "y"]
    matrix = numpy.column_stack([data[name] for name in names])

    def spline(margin, k):
        cyclic = margin["basis"] == "cc"
        ends = [float(margin["lower"]), float(margin["upper"])] if cyclic else None
        basis = "cp" if cyclic else "ps"
        return pygam.s(names.index(margin["name"]), n_splines=k, basis=basis, edge_knots=ends)

    # Its one basis is the P-spline, so an isotropic smooth becomes a tensor product of like size.
    def built(term):
        kind, k = term[0]["kind"], int(term[0]["k"])
        if kind in ("factor", "linear"):
            return (pygam.f if kind == "factor" else pygam.l)(names.index(term[0]["name"]))
        if len(term) == 1:
            return spline(term[0], k)
        k = k if kind == "te" else math.ceil(k ** (1 / len(term)))
        return pygam.te(*(spline(margin, k) for margin in term))

    def fit():
        model = pygam.GAM(
            pygam.terms.TermList(*map(built, terms)),
            distribution="normal" if family == "gaussian" else family,
            link=link,
        )
        if mode == "gridsearch":
            return model.gridsearch(matrix, data["y"], progress=False)
        return model.fit(matrix, data["y"])

    return fit, lambda fit, rows: fit.link.link(fit.predict_mu(matrix[rows]), fit.distribution)


def peak_gb():
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    peaks = (int(line.split()[1]) * 1024 / 1e9 for line in lines if line.startswith("VmHWM"))
    return next(peaks, math.nan)


def timed(fit, limit):
    """The alarm's default action ends the process, even inside compiled code."""
    signal.setitimer(signal.ITIMER_REAL, limit)
    started = time.perf_counter()
    result = fit()
    elapsed = time.perf_counter() - started
    signal.setitimer(signal.ITIMER_REAL, 0)
    return result, elapsed


def main(folder, peer, mode, limit, repeats):
    folder, limit = Path(folder), float(limit)
    with open(folder / "model.csv", newline="") as file:
        margins = list(csv.DictReader(file))
    terms = [list(group) for _, group in itertools.groupby(margins, lambda m: m["term"])]
    names = dict.fromkeys(["y"] + [margin["name"] for margin in margins])
    data = {name: numpy.fromfile(folder / f"{name}.column") for name in names}
    fitter = {"gamfit": gamfit_fitter, "mgcv-rust": mgcv_rust_fitter, "pygam": pygam_fitter}[peer]
    warnings.simplefilter("ignore")
    try:
        fit, predictor = fitter(terms, margins[0]["family"], margins[0]["link"], data, mode)
    except Inexpressible as reason:
        (folder / "note").write_text(f"{reason}\n")
        return
    (folder / "note").write_text(f"over {limit:g} s\n")
    try:
        model, first = timed(fit, limit)
    except Exception as error:
        (folder / "note").write_text(f"failed: {error}\n")
        return
    peak = peak_gb()
    eta = predictor(model, numpy.fromfile(folder / "shown").astype(int) - 1)
    later = [timed(fit, limit)[1] for _ in range(int(repeats) if first <= 3 else 0)]
    numpy.concatenate([[first, statistics.median(later or [first]), peak], eta]).tofile(
        folder / "result"
    )
    (folder / "note").write_text(f"version {importlib.metadata.version(peer)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
