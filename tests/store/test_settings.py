"""Environment variables are read in one module, and at one moment."""

import ast
import re

import pinpack
from pinpack.core.settings import Settings
from tests.support.builders import PROJECT

SETTINGS_FILE = PROJECT / "pinpack" / "core" / "settings.py"


def names_looked_up(source):
    """Yield the expression that names the variable, for each look-up in the environment."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("environ.get", "environ.pop", "getenv")):
            yield node.args[0]
        elif isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("environ"):
            yield node.slice
        elif isinstance(node, ast.Compare) and ast.unparse(node.comparators[0]).endswith("environ"):
            yield node.left


def test_only_the_settings_module_reads_a_variable_of_pinpack():
    readers = set()
    for file in (PROJECT / "pinpack").rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if not re.search("environ|getenv", source):
            continue
        for name in names_looked_up(source):
            # A name that is computed could be one of Pinpack's.
            if not isinstance(name, ast.Constant) or name.value.startswith("PINPACK_"):
                readers.add(file)
    # The others read the variables that a command's options name, in Typer's place, and those that pinpack.toml names.
    others = {PROJECT / "pinpack/cli/quick_options.py", PROJECT / "pinpack/ingest/sources/secrets.py"}
    assert readers == {SETTINGS_FILE, *others}


def test_the_repr_shows_no_secret(monkeypatch):
    endpoints = ["EMBEDDINGS_URL", "EMBEDDINGS_KEY", "CHAT_URL", "CHAT_KEY"]
    for name in ["API_KEY", "INDEX", "QDRANT_API_KEY", "IMAP_PASSWORD", *endpoints]:
        monkeypatch.setenv(f"PINPACK_{name}", "hush")
    assert "hush" not in repr(Settings.from_environment())


def test_a_store_keeps_the_settings_that_it_was_opened_with(store, monkeypatch):
    monkeypatch.setenv("PINPACK_EXACT_LIMIT", "many")
    monkeypatch.setenv("PINPACK_MODEL_DIR", "missing")
    store.write("The gateway is slow")
    store.wait()
    pack = store.pack("gateway")
    assert (pack.exact, pack.degraded) == (True, False)


def test_a_wrong_value_does_no_harm_where_it_is_not_used(tmp_path, monkeypatch):
    for name in ("QDRANT_SHARDS", "EMBEDDINGS_TIMEOUT", "CHAT_TIMEOUT"):
        monkeypatch.setenv(f"PINPACK_{name}", "wrong")
    with pinpack.open(tmp_path) as store:
        store.write("The gateway is slow")
        assert store.pack("gateway").items
