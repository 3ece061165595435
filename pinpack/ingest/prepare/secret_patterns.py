"""Finds API keys, tokens and private keys in text, and names the files that are made to hold them."""

import re
from collections.abc import Iterator

REDACTED = "[redacted]"
SECRET_FILE = re.compile(
    r"\.env(\.(?!example$|sample$|template$).*)?|.*\.(env|envrc|pem|key|p12|pfx|jks)|credentials"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|pgpass|pypirc|npmrc|git-credentials)",
    re.IGNORECASE,
)
"""Matches the name of a file or an attachment that is never read."""

# Tokens that their prefix gives away.
_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"sk-(?=[\w-]*\d)[\w-]{20,}"  # OpenAI, Anthropic and their imitators
    r"|[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}"  # Stripe
    r"|gh[pousr]_\w{30,}|github_pat_\w{30,}|gl(?:pat|rt|dt)-[\w-]{20,}"
    r"|xox[abeoprs]-\d[\w-]{10,}|xapp-\d[\w-]{10,}|(?<=hooks\.slack\.com/services/)[\w/]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}|ya29\.[\w-]{30,}|GOCSPX-[\w-]{20,}"
    r"|(?:hf|npm|gsk|pinpack)_(?=[a-z_]*[A-Z\d])[A-Za-z0-9]{30,}"
    r"|pypi-[\w-]{50,}|SG\.[\w-]{20,}\.[\w-]{20,}|dop_v1_\w{60,}"
    r"|eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}"  # JSON Web Token
    r")",
    re.ASCII,
)
# What may stand between the lines of a key that is quoted in JSON, code, a comment or a mail.
_LINE_GAP = r"(?:\\+[rn]|[\s>\"',+#])"
_PRIVATE_KEY = re.compile(
    rf"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_LINE_GAP}++(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*"
    rf"{_LINE_GAP}*+(?P<secret>(?:[A-Za-z0-9+/=]{{16,}}+{_LINE_GAP}*+)++"
    rf"(?:[A-Za-z0-9+/=]++{_LINE_GAP}*+){{0,2}}?(?=-----END)"
    rf"|[A-Za-z0-9+/=]{{16,}}+(?:{_LINE_GAP}++[A-Za-z0-9+/=]{{16,}}+)*)"
)
_IN_URL = re.compile(r"://[^\s/:@]{0,100}:(?P<secret>(?![$<{*%])[^\s/@]{3,200})@")
_NAME = r"(?:(?:api|access|account|private|secret)[ \xa0_-]?key(?:_base)?|(?-i:[A-Z]_KEY)|secret|token|passw(?:or)?d)"
# A value that is assigned to such a name, unless it is a placeholder, a variable or a call.
_AFTER_NAME = re.compile(
    rf"(?:{_NAME}"
    r"(?:>|[\\\"'`*]{0,3}[ \t]{0,20}(?:[:=]>?|:=| is)[ \t*]{0,20}(?P<quote>\\?[\"'`])?)"
    r"|bearer |authorization: basic )"
    r"(?P<secret>(?(quote)(?![$<{])[^\s\"'`\\]{10,}+|(?!\$)[\w+/=~!@#$%^*.-]{10,}+))(?![(\[])",
    re.IGNORECASE | re.ASCII,
)
_TABLE = re.compile(r"^(?P<names>[^|\n]*+\|.*+)\n[ \xa0|:]*+-[ \xa0|:-]*+(?P<rows>(?:\n[^|\n]*+\|.*+)+)", re.MULTILINE)
_NAMING_CELL = re.compile(rf"{_NAME}[\s`*:]*$", re.IGNORECASE)
_LONE_VALUE = re.compile(r"[\s`]*+((?![$*])[\w+/=~!@#$%^*.-]{10,}+)[\s`]*+")
# A text with none of these words is spared the slow patterns.
_NAME_HINTS = ("key", "secret", "token", "passw", "bearer ", "basic ")
# An identifier of several words, a number or a time, or a path.
_CODE_NAME = re.compile(
    r"(?=.+[._-][A-Za-z_])[A-Za-z_]++\d{0,3}+(?:(?:[.-]|(?=_))[A-Za-z_]++\d{0,3}+)*+\.?|[\d.:-]+|[/~.].*"
)


def find_secrets(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each secret, in order, without overlaps."""
    spans: list[tuple[int, int]] = []
    for start, end in sorted(_candidates(text)):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _candidates(text: str) -> Iterator[tuple[int, int]]:
    for found in _TOKEN.finditer(text):
        yield found.span()
    for found in _IN_URL.finditer(text):
        yield found.span("secret")
    if "PRIVATE KEY" in text:
        for found in _PRIVATE_KEY.finditer(text):
            yield found.span("secret")
    lower = text.lower()
    if any(hint in lower for hint in _NAME_HINTS):
        for found in _AFTER_NAME.finditer(text):
            if _looks_random(found["secret"]):
                yield found.span("secret")
        if "|" in text:
            yield from _in_tables(text)


def _in_tables(text: str) -> Iterator[tuple[int, int]]:
    """In a Markdown table, a secret's name stands above its value or to the left of it."""
    for table in _TABLE.finditer(text):
        headings = table["names"].split("|")
        named_columns = {column for column, heading in enumerate(headings) if _NAMING_CELL.search(heading)}
        cell_start = table.start("rows")
        for row in table["rows"].split("\n"):
            left_cell = ""
            for column, cell in enumerate(row.split("|")):
                value = _LONE_VALUE.fullmatch(cell)
                is_named = value and (column in named_columns or _NAMING_CELL.search(left_cell))
                if value and is_named and _has_random_part(value[1]):
                    yield cell_start + value.start(1), cell_start + value.end(1)
                cell_start += len(cell) + 1
                left_cell = cell


def _has_random_part(value: str) -> bool:
    """Tables need this stricter test, since a column named "token" may as well hold `color.blue.500`."""
    parts = re.findall(r"[A-Za-z0-9]{6,}", value)
    return _looks_random(value) and any(_looks_random(part) for part in parts)


def _looks_random(value: str) -> bool:
    """A secret mixes letters and digits. `token = settings.api_token2` only says where one is kept."""
    return bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value) and not _CODE_NAME.fullmatch(value))
