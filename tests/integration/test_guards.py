import pytest

from tests.simulation.guards import GUARDS, first_catch


@pytest.mark.parametrize("guard", GUARDS)
def test_the_simulation_notices_a_broken_guard(guard):
    assert first_catch(guard)
