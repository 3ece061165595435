"""The days that a query names, and how near a record is to them."""

import math
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinpack.core.times import DAY_MICROS
from pinpack.retrieval.ranking.days import nearness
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
    assert named_periods(text, TODAY, YEARS) == ([], text, text)


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("on 8 May, 2023", "2023-05-08"),
        ("May 8th", "2024-05-08"),
        ("at 2024-02-29", "2024-02-29"),
        ("in February", "2024-02-01..2024-02-29"),
        ("during 2022", "2022-01-01..2022-12-31"),
        ("31 February 2024 1999-13-01", "2024-02-01..2024-02-29"),
        ("am 15.11.2023?", "2023-11-15"),
        ("15. November 2023", "2023-11-15"),
        ("on 03/18/2024", "2024-03-18"),
        ("18/3/24", "2024-03-18"),
        ("03/04/2024", "2024-03-04 2024-04-03"),
        ("在2024年3月5日", "2024-03-05"),
        ("on Tuesday, 5 March", "2024-03-05"),
        ("Q3", "2024-07-01..2024-09-30"),
        ("2023 Q4", "2023-10-01..2023-12-31"),
        ("the first quarter of 2022", "2022-01-01..2022-03-31"),
        ("from 3 March to 5 April 2024", "2024-03-03..2024-04-05"),
        ("between March and May", "2024-03-01..2024-05-31"),
        ("in March and May", "2024-03-01..2024-03-31 2024-05-01..2024-05-31"),
        ("2024-03-01 - 2024-03-09", "2024-03-01..2024-03-09"),
        ("03/04/2024 to 03/20/2024", "2024-03-04..2024-03-20"),
        ("3-7 June 2023", "2023-06-03..2023-06-07"),
        ("June 3–7", "2024-06-03..2024-06-07"),
        ("from 2019 to 2021", "2019-01-01..2021-12-31"),
        ("since 1 June", "2024-06-01..2024-06-10"),
        ("01.03.2024-05.03.2024", "2024-03-01..2024-03-05"),
        ("March to May 2024", "2024-03-01..2024-05-31"),
        ("from March to May", "2024-03-01..2024-05-31"),
        ("the last week of June", "2024-06-01..2024-06-30"),
        ("Q3 this year", "2024-07-01..2024-09-30"),
        ("send INV-2024-03-0042 to Jan, from April Smith", ""),
        # Today is Monday.
        ("yesterday before lunch", "2024-06-09"),
        ("from Monday to Friday", "2024-06-03..2024-06-07"),
        ("this weekend", "2024-06-15..2024-06-16"),
        ("next month", "2024-07-01..2024-07-31"),
        ("yesterday", "2024-06-09"),
        ("the day before yesterday", "2024-06-08"),
        ("3 days ago", "2024-06-07"),
        ("two weeks ago", "2024-05-24..2024-05-30"),
        ("a few days ago", "2024-06-05..2024-06-08"),
        ("5 hours ago", "2024-06-09..2024-06-10"),
        ("in the last 10 days", "2024-05-31..2024-06-10"),
        ("over the past week", "2024-06-03..2024-06-10"),
        ("last Tuesday", "2024-06-04"),
        ("last Monday", "2024-06-03"),
        ("on Monday", "2024-06-10"),
        ("next Friday", "2024-06-14"),
        ("last weekend", "2024-06-08..2024-06-09"),
        ("since Friday", "2024-06-07..2024-06-10"),
        ("from Tuesday to Thursday", "2024-06-04..2024-06-06"),
        ("last quarter", "2024-01-01..2024-03-31"),
        ("this month", "2024-06-01..2024-06-30"),
        ("last year", "2023-01-01..2023-12-31"),
        ("we may use port 2048 to march on", ""),
        ("version 1.2.3, 10.0.1.2024 or 3/4 of it, on Tuesdays", ""),
        ("the last 3 commits on the last day of the sprint", ""),
    ],
)
def test_dates_in_a_query(query, days):
    periods, *_ = named_periods(query, date(2024, 6, 10), range(2024, 2025))
    assert " ".join("..".join(map(str, sorted(set(period)))) for period in periods) == days


def test_a_date_stays_among_the_words_if_records_may_say_it():
    dates = named_periods("Q3 plan of 3 May 2020, due 1 May 2031", TODAY, YEARS)
    assert dates.undated.split() == ["Q3", "plan", "of", ",", "due", "1", "May", "2031"]
    assert dates.topic.split() == ["plan", "of", ",", "due"]


def test_a_date_on_every_line_of_a_log_is_worked_out_once(monkeypatch):
    calls = []
    period = query_dates._period
    monkeypatch.setattr(query_dates, "_period", lambda *parts: calls.append(parts) or period(*parts))
    periods, *_ = named_periods("Mar 3 web1 sshd: opened\nMARCH 03 web1 sshd: closed\n" * 500, TODAY, YEARS)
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
