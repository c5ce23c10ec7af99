from functools import partial

import pytest

from tests.openclaw.home import Home


@pytest.fixture
def home(timeline):
    return partial(Home, timeline)
