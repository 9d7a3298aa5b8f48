import pytest

from qfleet.core.errors import RoleFailedError, RunFailedError
from qfleet.supervision.strikes import Strikes

FAILURE = RoleFailedError("its own traceback", "actor 0")


def test_restarts_back_off_and_then_the_run_fails_with_the_roles_own_words():
    strikes = Strikes(most_in_a_row=9)
    assert [strikes.pause_after(FAILURE, {"seconds": 1}) for _ in range(9)] == [
        0,
        0.5,
        1,
        2,
        4,
        8,
        16,
        30,
        30,
    ]
    assert strikes.pause_after(RoleFailedError("", "actor 1"), {"seconds": 1}) == 0
    with pytest.raises(RunFailedError, match=r"10 times in a row.*\nits own traceback"):
        strikes.pause_after(FAILURE, {"seconds": 1})


@pytest.mark.parametrize("meters", [{"seconds": 31}, {"env_steps": 5000}, {"evaluations": 1}])
def test_a_role_that_gets_work_done_between_failures_is_always_restarted(meters):
    strikes = Strikes(most_in_a_row=1)
    assert {strikes.pause_after(FAILURE, meters) for _ in range(50)} == {0}
