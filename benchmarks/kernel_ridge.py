"""Tuned kernel ridge beside scikit-learn's grid search. Row counts may be given as arguments.

The peer tries 3 alphas × 3 gammas on 5 folds, once: at 8,000 rows that takes minutes.
"""

import sys
import time
from importlib.util import find_spec

import numpy as np

from benchmarks.timing import best_seconds, print_race
from leaksim.estimators import KernelRidgeCV

ALPHAS, GAMMAS = [0.01, 0.1, 1.0], [0.03, 0.3, 3.0]
NOISE = 0.3


def problem(row_count, column_count, seed):
    """A smooth surface with interactions, and noise."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(row_count, column_count))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * np.cos(X[:, 2]) + np.tanh(X[:, 2:].sum(axis=1))
    return X, y + NOISE * rng.normal(size=row_count)


def race(row_count, column_count):
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV

    X, y = problem(row_count, column_count, seed=100)
    test_X, test_y = problem(10_000, column_count, seed=101)

    def test_error(model):
        return np.sqrt(np.mean((model.predict(test_X) - test_y) ** 2))

    start = time.process_time()
    peer = GridSearchCV(KernelRidge(kernel="rbf"), {"alpha": ALPHAS, "gamma": GAMMAS}).fit(X, y)
    peer_seconds = time.process_time() - start
    for name, ours in {
        "by likelihood": KernelRidgeCV(),
        "on the peer's grid and folds": KernelRidgeCV(alphas=ALPHAS, gammas=GAMMAS, cv=5),
    }.items():
        seconds = best_seconds(lambda ours=ours: ours.fit(X, y), repeats=1)
        job = f"Kernel ridge {name}, {row_count:,} × {column_count}"
        print_race(job, seconds, "scikit-learn", peer_seconds, target=3)
        print(f"  test RMSE {test_error(ours):.4f}; the peer's {test_error(peer):.4f}")


def main(row_counts=(2000, 8000)):
    if find_spec("sklearn") is None:
        print("The kernel ridge benchmark is skipped: it needs scikit-learn.")
        return
    for row_count in row_counts:
        for column_count in (3, 6) if row_count <= 2000 else (3,):
            race(row_count, column_count)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or (2000, 8000))
