"""The manual: its links lead somewhere, its examples run, and its commands exist."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

import pinpack
from pinpack.cli.overview import VERBS_BY_TASK
from pinpack.core.rules import rules_from
from pinpack.ingest.sync.configuration import read_configuration
from tests.support.builders import PROJECT, served

README = PROJECT / "README.md"
REFERENCE_PAGES = sorted((PROJECT / "docs").glob("*.md"))
GUIDES = sorted((PROJECT / "docs" / "guides").glob("*.md"))
PAGES = [README, PROJECT / "CONTRIBUTING.md", PROJECT / "CHANGELOG.md", *GUIDES, *REFERENCE_PAGES]
REFERENCE = runpy.run_path(str(PROJECT / "docs" / "make_cli_reference.py"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_links_and_paths_lead_somewhere(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", without_code):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target
    for path in re.findall(r"`((?:pinpack|tests|examples)/[\w/]+\.py)`", prose(page)):
        assert (PROJECT / path).exists(), path


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(PROJECT)}" not in README.read_text()] == []


def test_the_help_lists_every_command_once(commands):
    listed = [verb for verbs in VERBS_BY_TASK.values() for verb in verbs]
    assert sorted(listed) == sorted({path[1] for path in commands})


def test_the_command_line_reference_is_current():
    assert REFERENCE["PAGE"].read_text() == REFERENCE["page"](), "run `make docs`"


@pytest.fixture(scope="module")
def commands():
    """Every verb, by the words that call it."""
    commands = dict(REFERENCE["commands"]())
    commands["pinpack", "eval"] = commands["pinpack", "eval", "run"]
    return commands


@each_page
def test_commands_and_their_flags_exist_and_settings_parse(page, commands, tmp_path):
    shell_lines = "".join(blocks(page, "(?:sh|shell)")).replace("\\\n", " ")
    for line in re.findall(r"^pinpack .*", shell_lines, re.MULTILINE):
        words = tuple(shlex.split(line.partition(" |")[0], comments=True))
        command = commands.get(words[:3]) or commands[words[:2]]
        known = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known | {"--help"}, line
    for block in blocks(page, "json"):
        json.loads(block)
    for block in blocks(page, "toml"):
        document = tomllib.loads(block)
        if "sources" in document:
            (tmp_path / "pinpack.toml").write_text(block)
            assert read_configuration(tmp_path / "pinpack.toml").sources
        elif "rule" in document:
            rules_from(document)


def test_the_examples_of_the_reference_run(tmp_path):
    """In order, in one folder. The fragments in integrations.md need a model; test_adapters.py runs their like."""
    with pinpack.open(tmp_path / ".pinpack") as store:
        store.ingest(PROJECT / "examples/workspace/wiki")
    question = {"question": "Who is on call?", "evidence": ["wiki/handbook/on-call.md"]}
    (tmp_path / "questions.jsonl").write_text(json.dumps(question))
    for page in REFERENCE_PAGES:
        for block in blocks(page, "python") if page.name != "integrations.md" else ():
            subprocess.run([sys.executable, "-c", block], cwd=tmp_path, check=True)


@pytest.mark.skipif(not (shutil.which("node") or os.environ.get("PINPACK_REQUIRE_EXTRAS")), reason="needs Node.js")
def test_the_javascript_service_keeps_its_customers_apart(tmp_path):
    (script,) = blocks(PROJECT / "docs" / "guides" / "customers.md", "js")
    with pinpack.open(tmp_path) as store, served(store) as url:
        admin = store.create_key("backend", role="admin")
        env = {**os.environ, "PINPACK_URL": url, "PINPACK_API_KEY": admin.secret}
        pack = subprocess.check_output(["node", "--input-type=module"], input=script, env=env, text=True)
        assert "Starter" in store.space("globex").get("customer/plan").text
    assert "Enterprise" in pack
    assert "Starter" not in pack
