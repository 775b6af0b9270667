"""Least trimmed squares beside the search of R's robustbase, on the same rows.

Our time is the whole fit, with its checks, reweighting and standard errors.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import best_seconds, print_race
from leaksim.estimators import LeastTrimmedSquares

SIZES = [(10**3, 4), (10**4, 4), (10**5, 4), (10**6, 4), (10**4, 20)]
KINDS = ["clean", "outliers", "leverage", "correlated"]

_PEER = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); p <- as.integer(a[3]); h <- as.integer(a[4])
xy <- matrix(readBin(a[1], "double", n * p), n)
x <- cbind(xy[, -p], 1); y <- xy[, p]
search <- robustbase:::.fastlts
seconds <- Inf
for (run in 1:3) {
  set.seed(1)
  spent <- system.time(found <- search(x, y, h, 500, TRUE, FALSE))
  seconds <- min(seconds, spent[["user.self"]] + spent[["sys.self"]])
}
coef <- lm.fit(x[found$inbest, ], y[found$inbest])$coefficients
cat(sprintf("%.17g", c(seconds, sum(sort((y - x %*% coef)^2)[1:h]))))
"""


def problem(row_count, parameter_count, kind, seed):
    """A plane with unit noise; unless `kind` is clean, a fifth of the rows are bad."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, parameter_count - 1))
    if kind == "correlated":
        X = 0.2 * X + rng.normal(size=(row_count, 1))
    y = X @ rng.normal(size=parameter_count - 1) + 1 + rng.normal(size=row_count)
    bad = rng.permutation(row_count)[: 0 if kind == "clean" else row_count // 5]
    y[bad] += rng.normal(15, 5, size=len(bad))
    if kind in {"leverage", "correlated"}:
        X[bad[::2], 0] += 10
    return X, y


def robustbase(X, y, keep):
    """The peer's processor seconds and objective."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows"
        np.vstack([X.T, y]).tofile(path)
        sizes = map(str, [len(y), X.shape[1] + 1, keep])
        output = subprocess.check_output(["Rscript", "-e", _PEER, path, *sizes], text=True)
    seconds, objective = map(float, output.split())
    return seconds, objective


def has_robustbase():
    check = ["Rscript", "-e", "library(robustbase)"]
    return shutil.which("Rscript") and subprocess.run(check, capture_output=True).returncode == 0


def main():
    has_peer = has_robustbase()
    if not has_peer:
        print("robustbase is skipped: it needs Rscript and the package r-cran-robustbase.")
    for row_count, parameter_count in SIZES:
        for seed, kind in enumerate(KINDS, start=100):
            X, y = problem(row_count, parameter_count, kind, seed)
            model = LeastTrimmedSquares()
            seconds = best_seconds(lambda model=model, X=X, y=y: model.fit(X, y), repeats=3)
            job = f"LTS, {row_count:,} × {parameter_count}, {kind}"
            if not has_peer:
                print(f"{job}: {seconds:.4g} s")
                continue
            peer_seconds, peer_objective = robustbase(X, y, model.support_.sum())
            print_race(job, seconds, "robustbase", peer_seconds, target=2)
            print(f"  objective over the peer's: {model.objective_ / peer_objective:.9f}")


if __name__ == "__main__":
    main()
