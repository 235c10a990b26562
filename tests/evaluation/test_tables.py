import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c2r.evaluation.reports.intervals import Estimate, estimate
from c2r.evaluation.reports.pages import write_results
from c2r.evaluation.reports.tables import Column, Table

COLUMNS = [Column("a", "first", 1), Column("b", "second", 2)]


def test_the_interval_is_about_two_standard_errors_wide_on_each_side():
    scores = np.random.default_rng(0).normal(5, 2, 400)
    found, error = estimate(scores), scores.std() / 20
    assert found.mean == pytest.approx(scores.mean())
    assert (found.mean - found.low, found.high - found.mean) == pytest.approx((1.96 * error,) * 2, rel=0.1)


def test_many_videos_do_not_hide_that_seeds_differ():
    found = estimate(np.array([[0.0], [1], [2]]).repeat(300, 1))
    assert found.low < 0.4 and found.high > 1.6


@settings(max_examples=10)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_the_mean_lies_within_its_interval(scores):
    found = estimate(scores)
    assert found.low <= found.mean <= found.high


def test_names_stay_text_in_every_format(tmp_path):
    name = "=1+1 | <b>x</b>"
    table = Table("T", "row", COLUMNS, {name: {"a": Estimate(1, 0.5, 2), "b": -3.0}, "empty": {}}, [name])
    write_results(tmp_path / "out", {}, [table])
    assert list(csv.reader(io.StringIO((tmp_path / "out.csv").read_text("utf-8")))) == [
        ["row", "a", "a_low", "a_high", "b"],
        [f"'{name}", "1", "0.5", "2", "-3.0"],
        ["empty", "", "", "", ""],
    ]
    assert r"| =1+1 \| \<b\>x\</b\> | 1.0 (0.5, 2.0) | -3.00 |" in (tmp_path / "out.md").read_text("utf-8")
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "<b>" not in page and page.count("&lt;b&gt;x") == 2


def test_columns_that_do_not_fit_the_terminal_go_on_below():
    table = Table("T", "row", COLUMNS, {"x": {"a": 1.0, "b": 2.0}})
    assert table.text(80) == "T\n\nrow  first  second\nx    1.0    2.00"
    assert table.text(12) == "T\n\nrow  first\nx    1.0\n\nrow  second\nx    2.00"
