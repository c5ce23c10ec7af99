import shlex

import pytest

from watchd.tasks.filling import Filler


@pytest.mark.parametrize(
    "line",
    [
        "sh -c CODE sh VALUE",
        "/bin/bash -euo pipefail -c CODE",
        "bash -c -o pipefail -- CODE VALUE",
        "bash check.sh -c VALUE",
        "sudo -u ci env A=VALUE timeout 5 zsh -lc CODE",
        "docker exec VALUE sh -c CODE",
        "su ci -c CODE",
        "su ci --command=CODE",
        "flock VALUE -c CODE",
        "env -S CODE",
        "ssh build-1 test -f CODE",
        "uv run python3.12 -W error -c CODE VALUE",
        "python -cCODE",
        "python check.py -c VALUE",
        "python -m pytest -k VALUE",
        "node --eval=CODE",
        "node -e CODE VALUE",
        "perl -ne CODE VALUE",
        "ruby -r json -e CODE",
        "awk -v id=VALUE CODE VALUE",
        "awk -f check.awk VALUE",
        "sed -n -e CODE -e CODE VALUE",
        "jq -e --arg id VALUE CODE VALUE",
        "psql VALUE -c CODE",
        "sqlite3 VALUE 'select CODE'",
        "grep -c VALUE VALUE",
        "CODE VALUE",
    ],
)
def test_values_go_into_arguments_and_never_into_code(line):
    written = shlex.split(line.replace("CODE", "{label.x}").replace("VALUE", "{label.x}"))
    assert Filler({"label.x": "7"}).command(written) == shlex.split(
        line.replace("CODE", "{label.x}").replace("VALUE", "7")
    )


@pytest.mark.parametrize("text", ["{{run}}", "{{name}}", "${run}", "{print}", "{}", "{date: .at}", "{a,b}", "{{.Id}}"])
def test_other_braces_stay_as_written(text):
    assert Filler({"run": "r1"}).command(["echo", text]) == ["echo", text]


@pytest.mark.parametrize("host", ["{run}", "a.{run}.example.com", "example.com{run}", "{run}@a", "a:{run}"])
def test_no_value_goes_into_a_host(host):
    assert Filler({"run": "r1"}).url(f"https://{host}?id={{run}}") == f"https://{host}?id=r1"
