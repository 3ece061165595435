"""The README and each guide, followed from top to bottom as their reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.builders import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs" / "guides").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|text)\n(.*?)^```", re.DOTALL | re.MULTILINE)
DATE = r"\d{4}-\d\d-\d\d"
MARK = "--- the page shows output here ---"
GIT_USER = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Ann Roe"), ("EMAIL", "ann@example.org"))
}


def as_shell(language, code):
    if language == "python":
        return f"python -P - <<'END_OF_PYTHON'\n{code}END_OF_PYTHON\n"
    return code if language == "sh" else f"echo '{MARK}'\n"


def pattern_of(shown):
    """In the output that a page shows, `…` stands for anything, and a date for any date."""
    parts = re.split(r"\s*…\s*", shown.strip())
    return ".*".join(DATE.join(map(re.escape, re.split(DATE, part))) for part in parts)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_steps_work_and_print_what_the_page_shows(page, tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    if page.name == "README.md":
        for name in ("pinpack/ledger", "examples/workspace"):
            shutil.copytree(PROJECT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    own_folders = {"XDG_STATE_HOME": str(tmp_path / "state"), "PINPACK_EVAL_CACHE": str(tmp_path / "evals")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | GIT_USER | own_folders | {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull}

    blocks = BLOCK.findall(page.read_text())
    script = "exec 2>&1\n" + "".join(as_shell(*block) for block in blocks)
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, stdout=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 0, done.stdout

    shown = [text for language, text in blocks if language == "text"]
    assert shown
    for expected, printed in zip(shown, done.stdout.split(MARK)[:-1], strict=True):
        assert re.search(pattern_of(expected), printed, re.DOTALL), printed
