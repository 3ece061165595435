"""Blanking the logged queries that may reveal erased records.

An erasure only leaves a `Blanking`, which costs the same however long the log is. Every read of the log applies it,
until a scrub has applied it to the stored entries.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pinpack.core import times
from pinpack.core.access import Caller, may_read
from pinpack.core.fields import dump
from pinpack.core.filters import PATTERN_FILTERS
from pinpack.core.hashing import opaque_id
from pinpack.core.key_patterns import path_of
from pinpack.core.records import Record
from pinpack.core.reserved_keys import intended_key
from pinpack.core.rules import AccessLabel, Rules
from pinpack.ledger.team.logged_pack import LoggedPack, caller_of

ERASED = "[erased]"
_NAMING_KEYS = (*PATTERN_FILTERS, "about")
# A word that may identify a record: one of 8 or more characters, or of 4 or more with a digit.
_DISTINCTIVE_WORD = re.compile(r"\w{8,}|(?=[^\W\d]*\d)\w{4,}")


class Erased(NamedTuple):
    """What is needed of an erased record to tell who could read it."""

    written_micros: int
    label: AccessLabel
    current_label: AccessLabel
    """That of its key's current version."""

    def was_readable_by(self, caller: Caller, rules: Rules) -> bool:
        """Whether the caller could read it when it was written, or when it was erased."""
        return any(may_read(caller, rules, self.label, current) for current in (self.label, self.current_label))


@dataclass(frozen=True, slots=True)
class Blanking:
    """It blanks each query that found one of the records, or shares a distinctive word with one.

    Words count only if the query's caller could read the record. A request's key patterns and `where` count as a
    part of its query. The entries stay, so that an erasure doesn't hide who saw what.

    An agent must not be able to hide what it has asked, by writing those words and forgetting them. So only the
    owner's erasure reaches queries that are older than the record, and blanks the name of an author, a run or a
    source of which all is erased.
    """

    erased_micros: int
    records: dict[int, Erased]
    """By `seq`."""
    seqs_by_word: dict[int, list[int]]
    """Words are hashed, since a dump or an archive of the database may be made before the scrub."""
    names: dict[str, str]
    rules: Rules
    by_owner: bool

    def applied_to(self, pack: LoggedPack) -> LoggedPack:
        """The entry itself, if it reveals nothing."""
        is_earlier = times.to_micros(pack.time) <= self.erased_micros
        blanked = _without_names(pack, self.names) if self.names and is_earlier else pack
        found_one = any(item.seq in self.records for item in pack.items)
        if blanked == pack and not found_one and not (is_earlier and self._shares_a_word(pack)):
            return pack
        patterns = {name: [ERASED] for name in _NAMING_KEYS if name in pack.request}
        where = {"where": {ERASED: ERASED}} if "where" in pack.request else {}
        return replace(blanked, request=blanked.request | patterns | where | {"query": ERASED})

    def _shares_a_word(self, pack: LoggedPack) -> bool:
        for word in set(_words_of_request(pack.request)):
            for seq in self.seqs_by_word.get(opaque_id(word), ()):
                erased = self.records[seq]
                is_in_reach = self.by_owner or times.to_micros(pack.time) >= erased.written_micros
                if is_in_reach and erased.was_readable_by(caller_of(pack), self.rules):
                    return True
        return False


def blanking_for(
    records: Sequence[tuple[Record, Erased]], selectors: Mapping[str, str], rules: Rules, *, by_owner: bool
) -> Blanking:
    seqs_by_word = defaultdict(list)
    for record, _ in records:
        texts = intended_key(record.key), record.title, record.text, dump(record.metadata), dump(record.value)
        words = _distinctive_words(" ".join(filter(None, texts)))
        for word in {*words, *_names_of(record)}:
            seqs_by_word[opaque_id(word)].append(record.seq)
    # With several selectors, only a part of the author, run or source is erased, and its name stays.
    names = dict(selectors) if by_owner and len(selectors) == 1 else {}
    by_seq = {record.seq: erased for record, erased in records}
    return Blanking(times.to_micros(times.now()), by_seq, dict(seqs_by_word), names, rules, by_owner)


def _names_of(record: Record) -> list[str]:
    """The patterns that name just this record, however short its words are. The slash keeps them apart from words."""
    key = intended_key(record.key)
    return ["/" + name for name in (key, path_of(key, record.source), key.rpartition("/")[2])]


def _words_of_request(request: Mapping[str, Any]) -> list[str]:
    patterns = [pattern for name in _NAMING_KEYS for pattern in request.get(name, ())]
    names = ["/" + pattern.removeprefix("./").removeprefix("**/").strip("/") for pattern in patterns]
    texts = [request["query"], dump(request.get("where")) or "", *patterns]
    return _distinctive_words(" ".join(texts)) + names


def _without_names(pack: LoggedPack, names: Mapping[str, str]) -> LoggedPack:
    """The entry, with `ERASED` wherever it has the author, run or source in `names`."""
    caller = ERASED if pack.caller == names.get("author") else pack.caller
    request = dict(pack.request)
    if "run" in names and request.get("run") == names["run"]:
        request["run"] = ERASED
    if names.get("author") in request.get("authors", ()):
        request["authors"] = [ERASED]
    for name in ("sources", "exclude_sources"):
        if names.get("source") in request.get(name, ()):
            request[name] = [ERASED]
    for name in _NAMING_KEYS:
        # A file's key begins with its source.
        if any(pattern.partition("/")[0] == names.get("source") for pattern in request.get(name, ())):
            request[name] = [ERASED]
    if ERASED in (caller, request.get("run")):  # A conversation is often named after its caller or its run.
        pack = replace(pack, conversation=None, idempotency_key=None)
    return replace(pack, caller=caller, request=request)


def _distinctive_words(text: str) -> list[str]:
    return _DISTINCTIVE_WORD.findall(text.casefold())
