"""Glob patterns for keys and paths, read as git reads them. No pattern can make matching slow."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pinpack.core.errors import InvalidInput
from pinpack.core.validation import check_names

MAX_PATTERNS = 100
MAX_WILDCARDS = 64

_WILDCARD = re.compile(r"(\*+|\?|\[[!^]?+[^\]/]{1,64}\])")
_RANGE_OR_CHARACTER = re.compile(r"(.)-(.)|(.)")
_ANY_FOLDERS = "**"


class _Glob(NamedTuple):
    regex: re.Pattern[str]
    """It matches the start of a name, up to the end of one of its parts."""
    literal: str
    """What every matching name contains. Looking for it is many times quicker than matching."""
    matches_keys: bool


def check_patterns(values: object, field: str) -> tuple[str, ...]:
    patterns = check_names(values, field)
    if len(patterns) > MAX_PATTERNS:
        raise InvalidInput(f"{field} has {len(patterns):,} patterns; the limit is {MAX_PATTERNS}. Name their folders.")
    wildcards = sum(len(_WILDCARD.findall(pattern)) for pattern in patterns)
    if wildcards > MAX_WILDCARDS:
        raise InvalidInput(f"{field} has {wildcards:,} wildcards; the limit is {MAX_WILDCARDS}. Use simpler patterns.")
    return patterns


def path_of(key: str, source: str) -> str:
    """A file's path, as a pack's heading shows it. Any other key is returned as it is."""
    return key.removeprefix(source + "/")


def matching(patterns: Sequence[str], keys: Sequence[str], sources: Sequence[str]) -> set[int]:
    """The indexes of the keys that a pattern matches, as they are or as paths within their sources."""
    found: set[int] = set()
    for pattern in patterns:
        for regex, literal, matches_keys in _globs_of(pattern):
            candidates = [index for index, key in enumerate(keys) if literal in key and index not in found]
            for index in candidates:
                key = keys[index]
                if (matches_keys and regex.match(key)) or regex.match(path_of(key, sources[index])):
                    found.add(index)
    return found


def parts_of_key(key: str) -> set[str]:
    """What stands between a key's slashes, and the suffixes of those names, such as `*.py`."""
    names = set(key.split("/"))
    return names | {"*." + name.rpartition(".")[2] for name in names if "." in name}


def parts_in_matches(pattern: str) -> list[str]:
    """Some `parts_of_key` that every key has which the pattern matches. The most telling one is last."""
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    suffixes = [name.rpartition(".")[2] for name in names if "." in name and "[" not in name]
    plain_suffixes = ["*." + suffix for suffix in suffixes if not _WILDCARD.search(suffix)]
    return plain_suffixes + [name for name in names if not _WILDCARD.search(name) and "[" not in name]


def _globs_of(pattern: str) -> list[_Glob]:
    """Brackets are common in paths, as in `app/[id]/page.tsx`, so they may also stand for themselves."""
    readings = [pattern, pattern.replace("[", "[[]")] if "[" in pattern else [pattern]
    return [_compiled(reading) for reading in readings]


def _compiled(pattern: str) -> _Glob:
    is_path = pattern.startswith(("/", "./"))
    parts = pattern.removeprefix("./").strip("/").split("/")
    if parts in ([""], ["."]):
        parts = ["*"]
    if len(parts) == 1 and not is_path:
        parts.insert(0, _ANY_FOLDERS)
    if parts[-1] == _ANY_FOLDERS:
        parts[-1] = "*"  # What matches a folder matches all that is in it.

    runs = [""]
    for part in parts:
        if part == _ANY_FOLDERS:
            runs.append("")
        else:
            runs[-1] += _regex_of_part(part)
    # The first place at which a run fits is as good as any later one, so an atomic group never tries another.
    regex = "/?+" + runs[0] + "".join(f"(?>(?:[^/]*+/)*?{run})" for run in runs[1:])
    literals = _WILDCARD.split("/".join(parts))[::2]
    literal = max((text.strip("/") for text in literals), key=len)
    return _Glob(re.compile(regex), literal, matches_keys=not is_path)


def _regex_of_part(part: str) -> str:
    """The regular expression for what stands between two slashes. It takes the slash that follows, too."""
    runs = [""]
    for index, token in enumerate(_WILDCARD.split(part)):
        if index % 2 == 0:
            runs[-1] += re.escape(token)
        elif token.startswith("*"):
            runs.append("")
        else:
            runs[-1] += "[^/]" if token == "?" else _regex_of_set(token[1:-1])
    runs[-1] += r"(?:/|\Z)"
    return runs[0] + "".join(f"(?>[^/]*?{run})" for run in runs[1:])


def _regex_of_set(members: str) -> str:
    is_negated = members[0] in "!^"
    ranges = ""
    for first, last, character in _RANGE_OR_CHARACTER.findall(members[1:] if is_negated else members):
        ranges += re.escape(character) if character else "-".join(map(re.escape, sorted((first, last))))
    return f"[^/{ranges}]" if is_negated else f"(?!/)[{ranges}]"
