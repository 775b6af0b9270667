"""The lasso beside scikit-learn's, each with its default tolerance."""

import warnings
from importlib.util import find_spec

import numpy as np

from benchmarks.timing import best_seconds, print_race
from leaksim.estimators import Lasso, LassoCV

SHAPES = [(100_000, 60), (1000, 60), (200, 2000)]


def problem(row_count, column_count, correlation, seed):
    """Ten columns matter, and each column has the given correlation with the one before."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    for column in range(1, column_count):
        X[:, column] *= np.sqrt(1 - correlation**2)
        X[:, column] += correlation * X[:, column - 1]
    coef = np.zeros(column_count)
    coef[rng.choice(column_count, 10, replace=False)] = rng.normal(size=10)
    return X, X @ coef + 2 + rng.normal(size=row_count)


def objective(model, X, y, alpha):
    return np.mean((y - model.predict(X)) ** 2) / 2 + alpha * np.abs(model.coef_).sum()


def race(job, ours, peer, X, y, target, repeats):
    seconds = [best_seconds(lambda model=model: model.fit(X, y), repeats) for model in (ours, peer)]
    print_race(job, seconds[0], "scikit-learn", seconds[1], target)
    alpha = peer.alpha_ if hasattr(peer, "alpha_") else peer.alpha
    ratio = objective(Lasso(alpha).fit(X, y), X, y, alpha) / objective(peer, X, y, alpha)
    print(f"  objective over the peer's, at its alpha: {ratio:.9f}")


def main():
    if find_spec("sklearn") is None:
        print("The lasso benchmark is skipped: it needs scikit-learn.")
        return
    from sklearn import linear_model

    warnings.filterwarnings("ignore", module="sklearn")
    for row_count, column_count in SHAPES:
        for correlation in (0.0, 0.95):
            X, y = problem(row_count, column_count, correlation, seed=100)
            case = f"{row_count:,} × {column_count:,}, correlation {correlation}"
            peer = linear_model.Lasso(0.02, precompute=row_count > column_count)
            race(f"Lasso, {case}", Lasso(0.02), peer, X, y, target=1, repeats=5)
            peer.set_params(copy_X=False)  # its fastest: columns in order, and overwritten
            race(
                f"Lasso in place, {case}",
                Lasso(0.02),
                peer,
                np.asfortranarray(X),
                y.copy(),
                target=1,
                repeats=5,
            )
            peer = linear_model.LassoCV(cv=5)
            race(f"LassoCV, {case}", LassoCV(cv=5), peer, X, y, target=3, repeats=1)


if __name__ == "__main__":
    main()
