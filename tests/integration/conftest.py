"""A test marked `isolated` runs in namespaces of its own: loopback is its only network, and no process outlives it."""

import os
import subprocess
import sys

import pytest

from tests.integration.browser import browser, page  # noqa: F401
from tests.integration.postgresql import database, postgresql  # noqa: F401

_INSIDE = "WATCHED_TEST_IS_ISOLATED"


def pytest_configure(config):
    config.addinivalue_line("markers", "isolated: runs a real agent program, with loopback as its only network")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if _INSIDE in os.environ or not pyfuncitem.get_closest_marker("isolated"):
        return None
    as_user = ["--map-root-user"] if os.geteuid() else []
    unshare = ["unshare", *as_user, "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    # The shell stays as process 1, to reap the orphans that tests make on purpose.
    shell = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    test = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", pyfuncitem.nodeid]
    test.append(f"--basetemp={pyfuncitem.funcargs['tmp_path'] / 'in'}")
    env = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "LANG": "C.UTF-8", _INSIDE: "1"}
    result = subprocess.run(
        [*unshare, *shell, *test], env=env, cwd=pyfuncitem.config.rootpath, capture_output=True, text=True, timeout=900
    )
    if result.returncode:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
    return True
