import os

import pytest


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a repository away")
@pytest.mark.parametrize("kind", ["new_commit", "clean", "pushed"])
def test_another_users_repository_is_explained_and_the_fix_works(bench, tmp_path, kind):
    bench.git("init")
    bench.commit()
    for path in (bench.work, *bench.work.rglob("*")):
        os.chown(path, 65534, 65534)
    status, missing = bench.check({"git": kind})
    assert status == "error" and "belongs to another user" in missing and "--add safe.directory PATH" in missing
    (tmp_path / "home").mkdir(exist_ok=True)
    bench.git("config", "--global", "--add", "safe.directory", bench.work)
    assert bench.check({"git": kind})[0] != "error"
