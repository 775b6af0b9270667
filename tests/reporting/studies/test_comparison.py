import pandas as pd
import pytest

from leaksim.model.scenario import load_scenario
from leaksim.reporting.documents import document_of
from leaksim.studies.outcomes import Comparison


def comparison(delays_h, missed_share=0.0, **wrong_shares):
    rows = [(name, "delay_h", *delay) for name, delay in delays_h.items()]
    rows += [(name, "missed_share", missed_share, 0, 1) for name in delays_h]
    rows += [(name, "wrong_diagnosis_share", share, 0, 1) for name, share in wrong_shares.items()]
    summary = pd.DataFrame(rows, columns=["strategy", "measure", "value", "low", "high"])
    return Comparison(
        scenarios=[load_scenario("new-leak")],
        seeds=5,
        summary=summary.assign(scenario="new-leak", baseline=False),
        **dict.fromkeys(("thresholds", "tradeoff", "runs", "trajectories"), pd.DataFrame()),
    )


@pytest.mark.parametrize(
    ("result", "headline"),
    [
        (comparison({"a": (9, 8, 10), "b": (3, 2, 4)}), "“b” finds the leak soonest, in 3 h"),
        (comparison({"a": (4, 3, 5), "b": (3, 2, 4)}), "“b” finds the leak in 3 h"),
        (comparison({"a": (99, 99, 99)}, missed_share=1.0), "No strategy finds the leak"),
        (comparison({}, a=0.5, b=0.0), "Right diagnoses: 100% with “b”"),
        (comparison({}), "There is no leak to find in this scenario"),
    ],
)
def test_a_winner_is_named_only_where_the_intervals_show_one(result, headline, pdf_pages):
    assert document_of(result).summary[0].headline == headline
    assert headline in pdf_pages(result)[0]
