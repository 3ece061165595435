"""`pinpack setup`, in projects of its own."""

import json
import os
import subprocess
import tomllib

import pytest

import pinpack
from tests.support.builders import put
from tests.support.in_process_cli import printed_by

THEIRS = {
    ".mcp.json": '\ufeff{\r\n\t"mcpServers": {"db": {"command": "db", "env": {"KEY": "s3cret"}}}\r\n}',
    ".claude/settings.json": '{"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "ding"}]}]}}',
    ".codex/config.toml": '# Mine.\nmodel = "m"  # The best.\n\n[mcp_servers.db]\ncommand = "db"\n',
    ".cursor/hooks.json": '{"version": 1, "hooks": {"sessionStart": [{"command": "ding"}]}}',
}
TOOLS = {
    "claude-code": (".mcp.json", ".claude/settings.json"),
    "codex": (".codex/config.toml", ".codex/hooks.json"),
    "cursor": (".cursor/mcp.json", ".cursor/hooks.json"),
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = put(tmp_path / "Ann's $shop", {".git/HEAD": "", "src/a.py": ""})
    monkeypatch.chdir(project / "src")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return project


def files_in(project):
    paths = [path for path in project.rglob("*") if ".pinpack" not in path.parts]
    return {str(path.relative_to(project)): path.is_file() and path.read_bytes() for path in paths}


def read(file):
    text = file.read_text("utf-8-sig")
    return tomllib.loads(text) if file.suffix == ".toml" else json.loads(text)


@pytest.mark.parametrize("theirs", [{}, THEIRS])
@pytest.mark.parametrize("tool", TOOLS)
def test_it_shows_its_change_makes_it_once_and_undoes_it_byte_for_byte(project, tool, theirs):
    before = files_in(put(project, theirs))
    shown = printed_by("setup", tool, "--dry-run")
    assert all(f"+++ {name}" in shown for name in TOOLS[tool])
    assert files_in(project) == before
    assert not (project / ".pinpack").exists()

    printed_by("setup", tool, "--run", "first")
    printed_by("setup", tool)
    assert "already" in printed_by("setup", tool)
    written = "".join((project / name).read_text() for name in TOOLS[tool])
    assert "first" not in written
    for name in set(TOOLS[tool]) & set(theirs):
        assert all(word in written for word in ("s3cret", "ding", "é", "# The best.") if word in theirs[name])

    printed_by("setup", tool, "--undo")
    assert files_in(project) == before
    assert "is not set up" in printed_by("setup", tool, "--undo")


@pytest.mark.parametrize("tool", TOOLS)
def test_undo_keeps_what_was_added_since(project, tool):
    put(project, THEIRS)
    originals = {name: read(project / name) if name in THEIRS else {} for name in TOOLS[tool]}
    printed_by("setup", tool)
    for name in TOOLS[tool]:
        file = project / name
        is_toml = file.suffix == ".toml"
        file.write_text("later = 1\n" + file.read_text() if is_toml else json.dumps(read(file) | {"later": 1}))
    for run in ("a", "b"):
        printed_by("setup", tool, "--run", run)
    printed_by("setup", tool, "--undo")
    assert {name: read(project / name) for name in TOOLS[tool]} == {
        name: original | {"later": 1} for name, original in originals.items()
    }


@pytest.mark.parametrize("tool", TOOLS)
def test_the_commands_that_it_writes_work(project, tool):
    printed_by("setup", tool)
    with pinpack.open(project / ".pinpack", create=False) as store:
        store.write("Checkout retries three times.")
    servers, hooks = (read(project / name) for name in TOOLS[tool])

    event = "beforeSubmitPrompt" if tool == "cursor" else "UserPromptSubmit"
    [entry] = hooks["hooks"][event]
    command = entry.get("hooks", [entry])[0]["command"] + " --deadline 60"
    sent = json.dumps({"hook_event_name": event, "session_id": "s", "prompt": "How often does checkout retry?"})
    done = subprocess.run(command, shell=True, input=sent, capture_output=True, text=True, cwd=os.sep)
    assert "three times" in done.stdout

    [server] = next(iter(servers.values())).values()
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True, cwd=os.sep) as process:
        message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        print(json.dumps(message), file=process.stdin, flush=True)
        assert "Pinpack is the memory" in process.stdout.readline()


@pytest.mark.parametrize("broken", ['{"hooks": {} // mine\n}', "[]", '{"hooks": {"Stop": ["ding"]}}', '{"hooks": 3}'])
def test_a_file_that_it_cannot_read_stops_it_before_any_change(project, broken):
    before = files_in(put(project, {".claude/settings.json": broken}))
    with pytest.raises(pinpack.InvalidInput, match=r"settings\.json .* no file was changed"):
        printed_by("setup", "claude-code")
    assert files_in(project) == before


@pytest.mark.parametrize("options", [("--store", "postgresql://ann:pw@127.0.0.1/db"), ("--as", "owner")])
def test_it_writes_no_password_and_no_name_that_would_be_refused(project, options):
    before = files_in(project)
    with pytest.raises(pinpack.InvalidInput):
        printed_by("setup", "codex", *options)
    assert files_in(project) == before


def test_a_hook_or_a_server_that_the_user_wrote_is_kept(project, caplog):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "./ding; pinpack hook --readers me"}]}]}
    servers = {"pinpack": {"command": "/bin/pinpack", "args": ["mcp", "--as", "me", "--read-only"]}}
    own = {".claude/settings.json": json.dumps({"hooks": hooks}), ".mcp.json": json.dumps({"mcpServers": servers})}
    before = files_in(put(project, own))
    for options in ((), ("--undo",)):
        printed_by("setup", "claude-code", *options)
        assert files_in(project) == before
    assert caplog.text.count("of your own") == 2


def test_no_table_is_put_where_it_would_take_in_other_settings(project):
    before = files_in(put(project, {".codex/config.toml": 'mcp_servers.db.command = "db"\nmodel = "m"\n'}))
    with pytest.raises(pinpack.InvalidInput, match="dotted keys"):
        printed_by("setup", "codex")
    assert files_in(project) == before
