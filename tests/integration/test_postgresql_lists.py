from tests.compatibility.test_list_columns import (
    test_released_runs_get_their_start_and_incidents_their_task,  # noqa: F401
)
from tests.daemon.test_lists import TestListsOfAnyDatabase  # noqa: F401
