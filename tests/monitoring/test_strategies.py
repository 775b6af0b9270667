import math

import numpy as np
import pytest

from leaksim.model.errors import InputError
from leaksim.monitoring.strategies import load_strategy


def test_a_memory_is_the_time_in_which_weight_falls_to_one_over_e():
    forgetting = load_strategy({"forgetting": "exponential", "memory": "6 h"}).forgetting(1.0)
    assert np.asarray(forgetting.alpha) ** 6 == pytest.approx([1 / math.e] * 4)


def test_a_python_file_supplies_its_forget_function(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "def forget(covariance, regressor, trend, elapsed):\n    return 2 * covariance\n"
    )
    strategy, covariance = load_strategy(path), np.eye(4)
    strategy.forgetting(1.0).apply(covariance, np.ones(4), 0.0, 1.0)
    assert strategy.name == "mine"
    assert covariance[0, 0] == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("homogenous", "Did you mean 'homogeneous'"),
        ({"forgetting": "exponential"}, "memory: exponential forgetting needs this key"),
        ({"forgetting": "none", "memory": "1 d"}, "no use for this key"),
        ({"forgetting": "exponential", "memory": "12"}, "the unit is missing"),
    ],
)
def test_mistakes_are_explained(source, message):
    with pytest.raises(InputError, match=message):
        load_strategy(source)
