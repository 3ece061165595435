"""A model of the store as docs/facts.md, access.md and server.md describe it. It uses no code of the product."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from fnmatch import fnmatchcase

OWNER = "owner"
UNTRUSTED = "eve"
"""The holder of an untrusted API key."""
UNKNOWN = "unknown"
"""The author of an ingested file."""
POLICIES = ("latest", "first", "trusted", "contested")
TRUST = {"cy": 5}
"""The trust that rules give to authors."""
QUARANTINE = f"quarantine:{UNTRUSTED}/"
"""A write waits under this prefix and its key."""

# Where authors have the same trust, the caller's counts. Handles from `acting_as` lie between these two.
_CALLER_TRUST = {OWNER: 1, UNTRUSTED: -1}


class Refused(Exception):
    """Carries the name of the error that the store should raise."""


@dataclass(eq=False)
class Version:
    key: str
    text: str
    """Empty in the version that marks its key as removed."""
    caller: str
    author: str
    time: datetime
    written: datetime
    until: datetime | None = None
    readers: list[str] | None = None
    replaces: str | None = None
    derived_from: str | None = None
    needs: str | None = None
    """The key that it was extracted from. Only those who can read all of that key can read this version."""
    is_ingested: bool = False
    seq: int = 0
    number: int = 0
    verdict: str = "won"
    """`won`, `contested`, `late` for one that lost by its time alone, or `beaten`."""
    keeper: str | None = None
    """The author who named the version's readers, and whom neither readers nor rules keep out."""
    readers_of_key: list[str] | None = None
    """The readers that the key had once this version was stored."""

    @property
    def lost(self):
        return self.verdict in ("late", "beaten")

    @property
    def is_removal(self):
        return not self.text

    @property
    def is_quarantined(self):
        return self.key.startswith(QUARANTINE)

    def expired(self, moment):
        return self.until is not None and self.until <= moment


@dataclass
class Key:
    versions: list[Version] = field(default_factory=list)
    readers: list[str] | None = None

    @property
    def current(self):
        return sides(self.versions)[-1]


def policy(key):
    """A key is named after its policy."""
    prefix = key.split("/")[0]
    return prefix if prefix in POLICIES else "latest"


def sides(versions):
    """The last winner, and all who have contested it since."""
    standing = []
    for version in versions:
        if version.verdict == "won":
            standing = [version]
        elif version.verdict == "contested":
            standing.append(version)
    return standing


def judge(new, standing, expected=False):
    """The verdict on a new version. `expected` says that its writer named the version that it follows."""
    if not standing or new.is_ingested or new.is_quarantined:
        return "won"
    rule = policy(new.key)
    alive = [side for side in standing if not side.expired(new.written)]
    if not alive and rule != "latest":
        return "won"
    old = (alive or standing)[-1]
    if rule == "first":
        return "beaten"
    if rule == "trusted" and _trust(new) != _trust(old):
        return "won" if _trust(new) > _trust(old) else "beaten"
    if rule == "contested":
        if expected:
            return "won"
        disagrees = new.author != old.author and new.text != old.text
        if disagrees or len(standing) > 1:
            return "contested"
    return "won" if new.time >= old.time else "late"


class Reference:
    def __init__(self, groups):
        self.groups = groups
        """The one group of each caller."""
        self.keys = {}
        self.head = 0
        self.reader_rules = []
        """Rules as the store takes them, each with `readers` and a pattern for `key` or `author`."""
        self.writer_rules = []
        """The same, each with `writers` and a pattern for `key`."""

    def versions(self):
        every = [version for key in self.keys.values() for version in key.versions]
        return sorted(every, key=lambda version: version.seq)

    # Access

    def readable(self, caller):
        return [version for version in self.versions() if self.may_read(caller, version)]

    def may_read(self, caller, version):
        if not self._may_read_key(caller, version.key) or not self._rules_admit(caller, version):
            return False
        if version.needs is None:
            return True
        if not self._may_read_key(caller, version.needs):
            return False
        return all(self._rules_admit(caller, source) for source in self.keys[version.needs].versions)

    def _may_read_key(self, caller, name):
        if name not in self.keys:
            return False
        key = self.keys[name]
        if key.current.is_quarantined:
            return caller == UNTRUSTED
        if caller in (OWNER, key.current.keeper):
            return True
        is_named = key.readers is None or self._is_among(caller, key.readers)
        return is_named and self._rules_admit(caller, key.current)

    def _rules_admit(self, caller, version):
        if caller in (OWNER, version.keeper):
            return True
        return all(self._is_among(caller, readers) for readers in self._ruled_readers(version))

    def _ruled_readers(self, version):
        lists = []
        for rule in self.reader_rules:
            if fnmatchcase(version.key, rule.get("key", "*")) and fnmatchcase(version.author, rule.get("author", "*")):
                lists.append(rule["readers"])
        return lists

    def _is_among(self, caller, readers):
        return caller in readers or self.groups[caller] in readers

    def _require_changeable(self, caller, name):
        if caller == OWNER or name not in self.keys:
            return
        if not self._may_read_key(caller, name) or self.keys[name].current.is_ingested:
            raise Refused("Forbidden")
        if not name.startswith(QUARANTINE):
            self._require_writer(caller, name)

    def _require_writer(self, caller, name):
        for rule in self.writer_rules:
            if caller != OWNER and fnmatchcase(name, rule["key"]) and not self._is_among(caller, rule["writers"]):
                raise Refused("Forbidden")

    def _require_no_lockout(self, new):
        """Only a key's first author may let fewer read it, and must name all who have written to it."""
        if new.caller == OWNER or new.key not in self.keys:
            return
        key = self.keys[new.key]
        before = self._ruled_readers(key.current) + ([] if key.readers is None else [key.readers])
        after = self._ruled_readers(new)
        if new.verdict == "won" and new.readers not in (None, ["*"]):
            after.append(new.readers)
        authors = [version.author for version in key.versions if not version.lost]
        for readers in after:
            if any(set(earlier) <= set(readers) for earlier in before):
                continue
            if authors[0] != new.caller or not set(authors) <= {*readers, new.caller, OWNER}:
                raise Refused("Forbidden")

    # Writing

    def write(self, new, expect_version=None):
        self._require_changeable(new.caller, new.key)
        key = self.keys.get(new.key, Key())
        standing = sides(key.versions)
        if expect_version is not None and expect_version not in _expectable_numbers(standing, new.written):
            raise Refused("VersionConflict")
        if new.replaces in self.keys and new.caller != OWNER:
            self._require_changeable(new.caller, new.replaces)
            if policy(new.replaces) != "latest":
                raise Refused("Forbidden")
        new.verdict = judge(new, standing, expect_version is not None)
        self._require_writer(new.caller, new.key)
        self._require_no_lockout(new)
        self._append(new)

    def _append(self, new):
        key = self.keys.setdefault(new.key, Key())
        self.head += 1
        new.seq = self.head
        new.number = key.versions[-1].number + 1 if key.versions else 1
        inherits_readers = new.verdict != "won" or (new.readers is None and key.readers is not None)
        if inherits_readers:
            new.keeper = key.current.keeper
        else:
            only_adds = key.readers is not None and new.readers != ["*"] and set(key.readers) <= set(new.readers)
            keeps_keeper = only_adds and new.caller != OWNER and key.current.keeper and not new.is_quarantined
            new.keeper = key.current.keeper if keeps_keeper else new.author
            key.readers = None if new.readers == ["*"] else new.readers
        new.readers_of_key = key.readers
        key.versions.append(new)

    def _remove(self, name, now):
        current = self.keys[name].current
        self._append(replace(current, text="", time=now, written=now, until=None, readers=None))

    def ingest(self, files, now):
        """Follow a folder, given as the text and time of each file by its key. Return the counts of a report."""
        held = {version.key: version.text for version in self._ingested()}
        added = updated = 0
        for name, (text, time) in sorted(files.items()):
            if held.get(name) == text:
                continue
            self._append(Version(name, text, OWNER, UNKNOWN, time, now, is_ingested=True))
            if name in held:
                updated += 1
            else:
                added += 1
        gone = sorted(held.keys() - files.keys())
        for name in gone:
            self._remove(name, now)
        return added, updated, len(files) - added - updated, len(gone)

    def _ingested(self):
        currents = [key.current for key in self.keys.values()]
        return [version for version in currents if version.is_ingested and not version.is_removal]

    # Quarantine

    def quarantine(self, new):
        self._require_changeable(UNTRUSTED, new.key)
        self._require_writer(UNTRUSTED, new.key)
        new.key = QUARANTINE + new.key
        self._append(new)

    def waiting(self):
        currents = [key.current for key in self.keys.values()]
        waiting = [version for version in currents if version.is_quarantined and not version.is_removal]
        return sorted(waiting, key=lambda version: version.seq)

    def approve(self, waiting, now):
        """Write the version for real, with the rights that its author has now, and return the new version."""
        name = waiting.key.removeprefix(QUARANTINE)
        self._require_changeable(UNTRUSTED, name)
        approved = replace(waiting, key=name, written=now, readers=self.keys[waiting.key].readers)
        approved.verdict = judge(approved, sides(self.keys.get(name, Key()).versions))
        self._require_writer(UNTRUSTED, name)
        self._require_no_lockout(approved)
        self._remove(waiting.key, now)
        self.keys[waiting.key].readers = None
        self.write(approved)
        return approved

    def reject(self, waiting):
        return len(self.keys.pop(waiting.key).versions)

    # Reading

    def key_read_for(self, caller, name):
        """While its write waits, the untrusted caller reads that in place of the key."""
        waits = any(version.key == QUARANTINE + name for version in self.waiting())
        return QUARANTINE + name if waits and caller == UNTRUSTED else name

    def leading_side(self, name, now):
        """What `get` goes by: the latest side that has not expired, even if a rule hides that one from the caller."""
        standing = sides(self.keys.get(name, Key()).versions)
        alive = [side for side in standing if not side.expired(now)]
        return alive[-1] if alive else None

    def true_at(self, caller, now, as_of=None):
        standing = []
        for key in self.keys.values():
            if as_of is None:
                standing += sides(key.versions)
            else:
                # A version that a rule hides doesn't end the period of the one before it, which would betray it.
                standing += _sides_at([each for each in key.versions if self.may_read(caller, each)], as_of)
        readable = [version for version in standing if self.may_read(caller, version)]
        alive = [version for version in readable if not version.is_removal and not version.expired(as_of or now)]
        outdated = set()
        for new in alive:
            if all(_outdates(new, old) for old in alive if old.key == new.replaces):
                outdated.add(new.replaces)
        return [version for version in alive if version.key not in outdated]

    def statuses(self, caller, now):
        """The status of each version that the caller may read."""
        true = self.true_at(caller, now)
        return {version: self._status(version, true, now) for version in self.readable(caller)}

    def _status(self, version, true, now):
        standing = sides(self.keys[version.key].versions)
        if version.lost:
            return "lost"
        if version.is_removal or standing[-1].is_removal:
            return "retired"
        if version in standing and version.expired(now):
            return "expired"
        if version not in true:
            return "replaced"
        return "contested" if len(standing) > 1 else "current"

    # Erasing

    def forget(self, caller, key=None, author=None):
        """Erase what matches and what came of it. Return how many of these versions the caller could see."""
        visible = self.readable(caller)
        if caller == OWNER:
            visible += [version for version in self.versions() if version.is_quarantined]
        chosen = [version for version in visible if _is_selected(version, key, author)]
        if not chosen:
            raise Refused("NotFound")
        if caller != OWNER:
            self._require_erasable(caller, chosen, key)
        if key and not all(version.is_quarantined for version in chosen):
            chosen += self._approved_copies(key, author)
        doomed = self._with_derived(caller, chosen)
        for name in {version.key for version in doomed}:
            self._erase(name, doomed)
        return len(doomed.intersection(visible))

    def _require_erasable(self, caller, chosen, key):
        is_of_others = any(version.author != caller for version in chosen)
        if is_of_others and (key is None or policy(key) != "latest" or caller == UNTRUSTED):
            raise Refused("Forbidden")
        for version in chosen:
            self._require_changeable(caller, version.key)

    def _approved_copies(self, key, author):
        copies = self.keys.get(QUARANTINE + key, Key()).versions
        selected = [copy for copy in copies if _is_selected(copy, key, author)]
        return [copy for copy in selected if copy.is_removal or copies[-1].is_removal]

    def _with_derived(self, caller, chosen):
        """An agent's erasure reaches only what was derived after a version that had not lost.

        Of that it takes what was extracted and what it could erase by key, and goes on only from what it can read.
        """
        doomed = set(chosen)
        sources = [version for version in chosen if caller == OWNER or not version.lost]
        while sources:
            source = sources.pop()
            for version in self.versions():
                if version in doomed or (caller != OWNER and version.seq < source.seq):
                    continue
                is_extracted = source.key == version.needs
                if is_extracted or (source.key == version.derived_from and self._may_erase(caller, version)):
                    doomed.add(version)
                    if caller == OWNER or self.may_read(caller, version):
                        sources.append(version)
        return doomed

    def _may_erase(self, caller, version):
        if caller == OWNER:
            return True
        try:
            self._require_erasable(caller, [version], version.key)
        except Refused:
            return False
        return self.may_read(caller, version)

    def _erase(self, name, doomed):
        key = self.keys[name]
        before = key.current
        was_in_force = not doomed.isdisjoint(sides(key.versions))
        key.versions = [version for version in key.versions if version not in doomed]
        if not key.versions:
            del self.keys[name]
            for version in self.versions():
                if version.replaces == name:
                    version.replaces = None
                if version.derived_from == name:
                    version.derived_from = None
            return
        if was_in_force:
            _judge_anew(key.versions)
        if key.current is before:
            return
        # Erasing a version undoes its readers if they only let more callers in. A revocation stays.
        own_readers = key.current.readers_of_key
        if key.readers is None:
            key.readers = own_readers
            return
        if own_readers is not None and set(own_readers) <= set(key.readers):
            key.readers = own_readers
        key.current.readers_of_key = key.readers
        if key.current.keeper != before.keeper:
            key.current.keeper = None


def _trust(version):
    return TRUST.get(version.author, 0), _CALLER_TRUST.get(version.caller, 0)


def _expectable_numbers(standing, moment):
    """The values of `expect_version` that pass. A key that has expired also counts as new."""
    alive = [side for side in standing if not side.expired(moment)]
    if alive:
        return [alive[-1].number]
    return [0, *(side.number for side in standing[-1:])]


def _is_selected(version, key, author):
    return key in (None, version.key.removeprefix(QUARANTINE)) and author in (None, version.author)


def _judge_anew(versions):
    """Judge the versions after the last winner again."""
    winners = [index for index, version in enumerate(versions) if version.verdict == "won"]
    start = winners[-1] + 1 if winners else 0
    for index in range(start, len(versions)):
        versions[index].verdict = judge(versions[index], sides(versions[:index]))


def _sides_at(versions, moment):
    """As `sides`, at a past moment. A version that came late counts for its own period."""
    standing = []
    for version in versions:
        if version.time > moment:
            continue
        backfills = version.verdict == "late" and (not standing or version.time >= standing[-1].time)
        if version.verdict == "won" or backfills:
            standing = [version]
        elif version.verdict == "contested":
            standing.append(version)
    return standing


def _outdates(new, old):
    had_the_right = old.seq < new.seq or new.caller == OWNER or new.author == old.author
    return had_the_right and (new.time, new.seq) > (old.time, old.seq)
