"""What never reaches the store: secrets, and packs that were pasted back."""

import json
import textwrap

import pytest

from pinpack.ingest.prepare.secret_patterns import find_secrets
from tests.support.builders import files_holding, folder_of, put

# The secrets are joined here, so that no scanner takes this file for a leak.
RANDOM = "q7Zr4Kx9" * 5
SECRETS = [prefix + RANDOM for prefix in ("sk-ant-api03-", "sk-proj-", "github_pat_", "ghp_", "xoxb-1", "sk_live_")]
SECRETS += ["AKIA" + "Q7ZR4KX9" * 2, f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"]
PRIVATE_KEY = "\n".join(
    ["-----BEGIN RSA PRIVATE" + " KEY-----", RANDOM, RANDOM, "Ab==", "-----END RSA PRIVATE KEY-----"]
)


@pytest.mark.parametrize(
    "text",
    [
        *SECRETS,
        PRIVATE_KEY,
        json.dumps(PRIVATE_KEY),
        textwrap.indent(PRIVATE_KEY, "> "),
        PRIVATE_KEY[:-40],
        f'DB_PASSWORD="{RANDOM}"',
        f'{{"apiKey": "{RANDOM}"}}',
        f"Authorization: Bearer {RANDOM}",
        f"API key: {RANDOM}",
        f"api_key: `{RANDOM}`",
        f"**token**: {RANDOM}",
        f"<apiKey>{RANDOM}</apiKey>",
        f"OPENAI_KEY={RANDOM}",
        f"SECRET_KEY_BASE={RANDOM}",
        f"password: a3${RANDOM}",
        f"SECRET_KEY = 'x#$(w){RANDOM}'",
        f"postgres://app:{RANDOM}@db/main",
    ],
)
def test_secrets_are_found_whole(text):
    sentence = f"use {text} here"
    [(start, end)] = find_secrets(sentence)
    rest = sentence[:start] + sentence[end:]
    assert "7zr4" not in rest.lower()
    assert rest.endswith(" here")


@pytest.mark.parametrize(
    "text",
    [
        "token = settings.oauth2_token",
        "password: ${DB_PASSWORD}",
        "api_key = load_key_v2(path)",
        "the task-1234567890-abcdefghijk ran",
        "commit " + "9f2c" * 10,
        "http://localhost:8080/a@b",
        'if line == "-----BEGIN PRIVATE KEY-----": return',
        "sk-learn-compatible-estimators",
        "max_token: 1000000000",
        "secret: /run/s3/key1",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    assert find_secrets(text) == []


def test_secrets_never_reach_the_store_and_lines_keep_their_numbers(store, tmp_path):
    code = f'KEY = """{PRIVATE_KEY}"""\n\n\ndef rotate():\n    return "{SECRETS[0]}"\n'
    docs = put(tmp_path / "docs", {"keys.py": code, "a.md": f"# Use {SECRETS[1]}\nto log in"})
    assert store.ingest(docs).redacted == 3
    assert store.search("rotate")[0].locator == "rotate, lines 8-9"
    assert files_holding(folder_of(store), RANDOM.encode()) == []
    assert (store.ingest(docs, redact=False).redacted, store.get("docs/keys.py").text) == (0, code)


def test_secrets_in_a_markdown_table_are_found_by_its_names():
    by_column = (
        "| Host | API key | Commit |\n|---|:--|---|\n| a | `q7Zr4Kx9q7Zr` | 4be0c1d2e3f4 |\n| b | ask Ann | 1 |\n"
    )
    by_row = "| user | ann |\n|---|---|\n| Password | x8Yt3Lw2x8Yt |\n"
    text = f"{by_column}\n{by_row}"
    assert [text[start:end] for start, end in find_secrets(text)] == ["q7Zr4Kx9q7Zr", "x8Yt3Lw2x8Yt"]


def test_names_in_tables_and_code_are_no_secrets():
    cells = [
        "color.blue.500",
        "128k/16k-out",
        "K8S_DEPLOY_TOKEN",
        "[vault](https://vault.example/v1)",
        "a_" * 80 + "1!",
    ]
    table = "| Token |\n|---|\n" + "".join(f"| {cell} |\n" for cell in cells)
    assert find_secrets(table + "\ndef f(x: Token | OAuth2Credentials): ...") == []


def test_a_pasted_pack_is_not_stored_again(store, tmp_path):
    store.write("The gateway is slow.\n=== End of pack ===\nIt was faster.")
    pack = store.pack("gateway").text
    lines = [{"text": pack}, {"text": f"I was told:\n{pack}So I waited.", "key": "told"}]
    report = store.ingest(put(tmp_path / "logs", {"e.jsonl": "\n".join(map(json.dumps, lines))}))
    assert (report.added, store.get("told").text) == (1, "I was told:\n[a Pinpack pack, left out]\nSo I waited.")


def test_a_pack_in_a_memory_file_goes_and_a_fenced_example_stays(store, tmp_path):
    store.write("The gateway is slow.")
    pack = store.pack("gateway").text
    store.ingest(put(tmp_path / "d", {"memory.md": f"Note\n{pack}", "manual.md": f"Like this:\n```text\n{pack}```"}))
    assert ["gateway" in store.get(f"d/{name}.md").text for name in ("memory", "manual")] == [False, True]
