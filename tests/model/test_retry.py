from datetime import UTC, datetime, timedelta

import pytest
from the_loop.model.retry import retry_after

START = datetime(2026, 1, 1, tzinfo=UTC)


def minute(number):
    return START + timedelta(minutes=number)


@pytest.mark.parametrize(("lasted", "wait"), [(0, 0), (9, 0), (10, 1), (65, 6), (10_000, 15), (-500, 0)])
def test_the_wait_is_a_tenth_of_the_time_that_the_fault_has_lasted(lasted, wait):
    retry = retry_after(retry_after(None, START, "first"), minute(lasted), "again")
    assert retry.at == minute(lasted + wait)


@pytest.mark.parametrize(("now", "is_due"), [(100, False), (109, False), (110, True), (0, True)])
def test_a_retry_is_due_at_its_time_or_once_the_clock_is_set_back(now, is_due):
    assert retry_after(retry_after(None, START, ""), minute(100), "").is_due(minute(now)) is is_due
