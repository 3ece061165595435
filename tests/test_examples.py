"""Every example, and the demo from a built wheel too."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.support.builders import PROJECT
from tests.support.frameworks import NO_TRACING, needs


def check_demo(output):
    why, handoff = output.split("\n### ")[1:]
    for evidence in (
        "Cap payment retries at 3",
        "the fourth was booked as a new charge",
        "A fourth retry counts as a new",
    ):
        assert evidence in why
    headings = {line.split(" · ")[1] for line in output.splitlines() if line.count(" · ") == 2}
    related = ("duplicate-charges", "Duplicate charges", "payments.py", "commit ", "releases.md")
    assert [heading for heading in headings if not any(name in heading for name in related)] == []
    assert "basket" not in output
    assert "=== Pinned" in handoff
    assert "researcher: Auth flow moved to v2" in handoff


def check_handoff(output):
    assert "handed over seq 2" in output
    assert "[1] researcher: Auth flow moved to v2.\n[2] researcher: Old tokens" in output
    assert "what users must do" in output


EXAMPLES = [
    pytest.param("demo.py", check_demo),
    pytest.param("langgraph_handoff.py", check_handoff, marks=needs("langgraph")),
]


@pytest.mark.parametrize(("name", "check"), EXAMPLES)
def test_an_example(tmp_path, name, check):
    command = [sys.executable, PROJECT / "examples" / name, tmp_path]
    check(subprocess.check_output(command, text=True, env=os.environ | NO_TRACING))


def test_no_example_is_left_out():
    folder = PROJECT / "examples"
    scripts = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.suffix in (".py", ".sh")}
    assert scripts == {example.values[0] for example in EXAMPLES}


def test_the_wheel_works_from_a_script_named_ingest(tmp_path):
    source = shutil.copytree(PROJECT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"pinpack"}
        assert {"pinpack/server/inspector/index.html", "pinpack/server/inspector/main.js"} <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    script = shutil.copy(source / "examples/demo.py", source / "examples/ingest.py")
    # -S keeps the editable install out, which only a .pth file brings in.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])}
    check_demo(subprocess.check_output([sys.executable, "-S", script, tmp_path / "run"], text=True, env=env))
