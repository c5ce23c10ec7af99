import os

import pytest

from tests.network.servers import Authority


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or "SSL_CERT" in name]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))
