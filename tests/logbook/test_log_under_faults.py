"""The shared log and its libraries in the simulator. `tailtwin log-check` runs many more seeds."""

import pytest

from tailtwin.validation.log_check import BUGS, check_seed, log_check


def test_the_log_keeps_its_promises_under_faults():
    check = log_check(30)
    assert not check.failures, str(check)
    assert check.faults > 200 and check.terms > 100 and check.checked > 2000


def test_the_libraries_keep_theirs():
    check = log_check(6, libraries=True)
    assert not check.failures, str(check)
    assert check.faults > 50 and check.checked > 300


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught_and_replays_from_its_seed(bug):
    failure = next(result for seed in range(200) if (result := check_seed(seed, bug=bug)).violation)
    assert check_seed(failure.seed, bug=bug) == failure
    assert check_seed(failure.seed).violation is None
