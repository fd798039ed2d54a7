"""A quick share of the simulation. docs/architecture.md says how to run more."""

import pytest
from simulation.days import Day
from simulation.judging import added_requests, faults, losses


@pytest.mark.parametrize("first", [0, 50])
def test_a_healthy_site_gives_every_row_and_nothing_with_an_effect_is_sent_twice(first):
    for seed in range(first, first + 50):
        day = Day(seed, is_bad=False).run()
        assert (seed, faults(day), set(day.names)) == (seed, [], day.shop.rows)


@pytest.mark.parametrize("first", [0, 50])
def test_a_bad_day_gives_every_row_or_is_not_ok_but_for_the_stated_limits(first):
    days = {seed: Day(seed, is_bad=True).run() for seed in range(first, first + 50)}
    assert {seed: faults(day) for seed, day in days.items() if faults(day)} == {}
    assert sum(not losses(day) and day.reports[-1].ok for day in days.values()) >= 35


@pytest.mark.parametrize(
    ("seed", "is_bad"), [(1350, False), (3069, False), (3561, False), (10862, False), (3988, True)]
)
def test_days_with_no_witness_or_a_fetch_that_ends_in_no_body(seed, is_bad):
    day = Day(seed, is_bad).run()
    assert (faults(day), set(day.names)) == ([], day.shop.rows)


@pytest.mark.parametrize(("shares", "most"), [(None, 0.15), ({"dead": 0.41}, 0.15), ({"dead": 0.01}, 0.02)])
def test_the_checks_add_little_to_a_healthy_crawl(shares, most):
    assert 0 <= max(added_requests(seed, shares) for seed in range(3)) < most


@pytest.mark.parametrize("seed", [14101, 14550, 14766])
def test_days_with_a_lapse_between_a_post_and_its_redirect_or_empty_first_fetches(seed):
    assert faults(Day(seed, is_bad=True).run()) == []


@pytest.mark.parametrize("seed", [43319, 43602])
def test_an_early_page_vouches_for_blanks_that_follow_one_time_links(seed):
    day = Day(seed, is_bad=False).run()
    assert (day.reports[0].ok, set(day.names)) == (True, day.shop.rows)


def test_a_lapse_that_spares_the_lists_is_found_where_only_the_scripts_name_tells_them_from_items():
    day = Day(62657, is_bad=True).run()
    assert (day.reports[-1].ok, set(day.names)) == (True, day.shop.rows)
