"""The days that a query names, and how near a record is to them."""

import math
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinpack.core.times import DAY_MICROS
from pinpack.retrieval.ranking.signals import nearness
from pinpack.retrieval.text import query_dates
from pinpack.retrieval.text.query_dates import Period, named_periods

TODAY = date(2025, 3, 10)
YEARS = range(2016, 2026)
EPOCH = date(1970, 1, 1)


@pytest.mark.parametrize(
    ("odd", "plain"),
    [("thıs week", "this week"), ("THİS WEE\u212a", "this week"), ("yeſterday", "yesterday"), ("3 ſep", "3 sep")],
)
def test_letters_that_match_ascii_ones_in_any_case_are_read_as_those(odd, plain):
    assert named_periods(odd, TODAY, YEARS)[0] == named_periods(plain, TODAY, YEARS)[0] != []


@pytest.mark.parametrize("text", ["0 May", "2024-00", "2024-02-30"])
def test_a_day_that_does_not_exist_stays_in_the_query(text):
    assert named_periods(text, TODAY, YEARS) == ([], text)


def test_a_date_on_every_line_of_a_log_is_worked_out_once(monkeypatch):
    calls = []
    period = query_dates._period
    monkeypatch.setattr(query_dates, "_period", lambda *parts: calls.append(parts) or period(*parts))
    periods, _ = named_periods("Mar 3 web1 sshd: opened\nMARCH 03 web1 sshd: closed\n" * 500, TODAY, YEARS)
    assert periods == [Period(date(year, 3, 3), date(year, 3, 3)) for year in YEARS]
    assert len(calls) == len(YEARS)


@given(st.lists(st.tuples(st.integers(-40, 40), st.integers(0, 30)), max_size=6))
def test_nearness_is_that_of_the_nearest_period_that_has_begun(spans):
    periods = [Period(EPOCH + timedelta(first), EPOCH + timedelta(first + days)) for first, days in spans]
    every_day = range(-50, 90)
    expected = [
        max((math.exp(-max(day - first - days, 0) / 7) for first, days in spans if first <= day), default=0)
        for day in every_day
    ]
    assert nearness(periods, np.array(every_day) * DAY_MICROS + 5).tolist() == pytest.approx(expected)
