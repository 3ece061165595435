"""What kind of answer a query asks for, read from its wording. The wording is English."""

import re
from enum import Flag, auto

from pinpack.retrieval.text.terms import stems_of


class Intent(Flag):
    NONE = 0
    CALLERS = auto()
    TESTS = auto()
    EXAMPLES = auto()
    DOCUMENTATION = auto()
    CONFIGURATION = auto()
    VENDORED = auto()
    REASON = auto()
    RELEASE = auto()
    HISTORY = auto()
    """Who changed something, when, or in which commit."""
    LATEST = auto()
    FIRST = auto()
    OUTCOME = auto()
    """How a discussion ended."""
    WORK = auto()
    """What is to be done in the run. Any one of the query's words will do."""


LATEST_OR_FIRST = Intent.LATEST | Intent.FIRST

_CHANGED = (
    r"(?:chang|add|remov|introduc|dropp?|fix|renam|deprecat|modifi|touch|edit|revert|implement|updat|replac|creat"
    r"|contribut|author)(?:e?d|e)?|wrote|written|modify"
)
_THING_IN_TIME = (
    r"(?:commits?|changes?|releases?|versions?|e?-?mails?|messages?|repl(?:y|ies)|posts?|tickets?|issues?|decisions?"
    r"|status|state|updates?|news|word|fix|person|edits?|thing)"
)
VERSION = re.compile(r"(?<![\w.])v?(\d+\.\d+(?:\.\d+)*(?:[-.]?(?:a|b|rc|alpha|beta)\.?\d*)?)(?![\w.]*\w)")
_PATTERNS = {
    Intent.CALLERS: (
        r"\b(?:who|what|which(?: \w+)?|\w+thing|anyone)(?: else| still| that)? "
        r"(?:calls?|uses?|invokes?|references?|depends on)\b"
        r"|\b(?:callers?|call[ -]?sites?|usages|dead code|unused)\b|\b(?:uses of|references to|calls to|still used)\b"
        r"|\b(?:every)?where\b.{1,80}\b(?:called|used|invoked|call|use)\b|\bplaces\b.{1,30}\b(?:call|use)"
    ),
    Intent.TESTS: (
        r"(?<!non-)(?<!outside the )(?<!outside )\b(?:tests?|tested|specs)\b"
        r"(?! (?:suite|runner|client|mode|if|whether)\b)"
    ),
    Intent.EXAMPLES: r"(?<!for )\b(?:examples?|sample code|demos?)\b",
    Intent.DOCUMENTATION: (
        r"\bhow (?:do|can|should|would) (?:i|you|one)\b|\bhow to\b|\b(?:can|do|should) i\b"
        r"|\bis (?:it possible|there a way)\b|\b(?:best|right|recommended) way\b"
        r"|\b(?:docs|documentation|documented|readme|guide|tutorial|manual|licen[sc]ed?|contributing)\b"
    ),
    Intent.CONFIGURATION: (
        r"\b(?:ci|workflows?|makefile|dockerfile|linters?|manifest|build script|in this repo\w*|depend on)\b"
    ),
    Intent.VENDORED: r"\b(?:vendored|third.party|generated (?:code|files?)|lock ?file)\b",
    Intent.REASON: (
        r"\b(?:why|reasons?|rationale|motivat\w+|how come|purpose of|point of|decision|story behind)\b"
        r"|\b(?:did|have) \w+(?: \w+)? decided?\b|\bwhat(?: is|'s| was) .{1,60} for\W*$"
    ),
    Intent.RELEASE: (
        r"\b(?:change ?log|release notes|released|breaking changes?|what(?:'s| is| was) new)\b"
        r"|\b(?:which|what|latest|last|newest|first|recent|current|next|minimum)(?: \w+)? (?:release|version)\b"
        r"|\b(?:release|version) v?\d|\b(?:in|since|of|for|between) v?\d+\.\d+\.\d+|\bsince when\b"
        rf"|\b(?:{_CHANGED}|changes|new)\b.{{0,30}}\b(?:in|since) v?\d+\.\d+"
    ),
    Intent.HISTORY: (
        r"\b(?:which|what|whose|the|few|any) commits?\b|\b(?:last|latest|recent|newest|first)(?: \w+)? commits?\b"
        r"|\bcommits (?:by|to|that|from)\b"
        rf"|\bwho\b.{{0,30}}\b(?:{_CHANGED})\b|\bwhen (?:was|were|did)\b|\b(?:history (?:of|for)|git log|blame)\b"
        r"|\bwhat(?: has)? changed\b|\b(?:latest|last|newest|recent|first)(?: \w+)? (?:changes?|fix|edits?)\b"
        rf"|\b(?:last|recently) (?:{_CHANGED})\b"
    ),
    Intent.LATEST: (
        rf"\b(?:latest|newest|most recent(?:ly)?)\b|\b(?:last|recent|current)(?: \w+)? {_THING_IN_TIME}\b"
        rf"|\b(?:last|recently) (?:{_CHANGED})\b|\b(?:{_CHANGED})(?: \S+){{0,3}} (?:last|recently|lately)\W*$"
    ),
    Intent.FIRST: (
        rf"\b(?:first|earliest|oldest|initial|original)(?: \w+)? {_THING_IN_TIME}\b"
        rf"|\b(?:first|originally) (?:{_CHANGED}|reported|raised|asked|proposed|mentioned|brought)\b"
        r"|\bwhose idea\b|\bwho (?:started|opened|began|kicked off|brought up|raised)\b"
        r"|\bhow did .{1,80} (?:start|begin)\b"
        r"|\b(?:who|commit|when was .{1,60}) (?:introduced|added|created)\b"
    ),
    Intent.OUTCOME: (
        r"\b(?:conclu(?:sion|ded?)|outcome|upshot|verdict|resolution|resolved|status|consensus|final(?:ly)?"
        r"|eventually|ultimately|in the end|turn(?:ed)? out|(?:come|came|became) of|happened (?:to|with)"
        r"|decided?|agreed?|settled?|any (?:news|progress|update)|end(?:ed)? up)\b|\b(?:end|ended|yet|now)\W*$"
        r"|\bwhere (?:do|does|did|are) .{1,60}\b(?:stand|land)\b"
        r"|\b(?:has|have|was|were|is|did)\b.{1,100}\b(?:fixed|solved|merged|committed|accepted|applied|answered)\b"
    ),
}
_COMPILED = {intent: re.compile(pattern, re.IGNORECASE) for intent, pattern in _PATTERNS.items()}
_ASKS_FOR_WORK = re.compile(
    r"(?i)\bwhat(?:'s| is| should| shall| do| can| must| else| comes)(?: \w+){0,4} "
    r"(?:do|doing|next|work on|working on|left)(?: now| next| first| today)?\W*$|^\W*what(?:'s)? (?:next|now)\W*$"
)
WORDS_FOR_WORK = "plan, task, goal, todo, next step"
"""A query such as "What should I do next?" has none of its answer's words, so these are searched in its place."""
_WORK_STEMS = frozenset(stems_of("else left must next now shall today working"))
_LONGEST_BARE_QUESTION_CHARS = 80
_KINDS = {
    "commit": re.compile(r"(?i)\b(?:commits?|changes?|changed)\b"),
    "mail": re.compile(r"(?i)\b(?:e?-?mails?|messages?|posts?|threads?)\b"),
    "ticket": re.compile(r"(?i)\b(?:tickets?|issues?)\b"),
    "decision": re.compile(r"(?i)\bdecisions?\b"),
}

# These words frame a question, and say nothing of its topic.
_FRAMING_STEMS = frozenset(
    stems_of(
        """according actually add agree already answer anybody anyone anything ask begin bit called caller came change
        code come commit conclude conclusion contribute cover current decide decision define describe detail discuss
        discussion earliest edit email end entire eventually exactly exist explain file finally find first fix full
        function get give happen handle history implement implementation initial introduce know last lately latest like
        list look made mail make mean mention message method modify need new newest oldest original outcome people
        person please post print project reason recent recently recommend release reply repo repository resolve said
        say see show somebody someone something source stand start state status still suggest summarize take talk tell
        test thing think thread topic touch turn upshot usage use verdict version want way whole work wrote yet body
        two three four five ten several couple may often"""
    )
)
# Small talk has one of these words, and no others than these and the filler.
_COURTESY_STEMS = frozenset(
    stems_of(
        """ahead alright amazing appreciate awesome brilliant bye cheers continue cool excellent good goodbye got great
        hello hey hi lgtm nice nope ok okay perfect proceed sense sorry sure thanks thx yeah yep yes"""
    )
)
_FILLER_STEMS = frozenset(
    stems_of(
        """carry done fine fixed go help job keep let look lot make many morning much please really right sound try well
        work"""
    )
)


def is_framing(word: str) -> bool:
    return _FRAMING_STEMS.issuperset(stems_of(word))


def is_small_talk(text: str) -> bool:
    """Whether the text is like "thanks, that works!", to which no record is an answer."""
    stems = set(stems_of(text))
    is_question_or_code = any(mark in text for mark in "?`(_")
    return not is_question_or_code and bool(stems & _COURTESY_STEMS) and stems <= _COURTESY_STEMS | _FILLER_STEMS


def asks_for_work(query: str) -> bool:
    """Whether the query asks what is to be done, and names no subject."""
    if len(query) > _LONGEST_BARE_QUESTION_CHARS or not _ASKS_FOR_WORK.search(query):
        return False
    return set(stems_of(query)) <= _FRAMING_STEMS | _WORK_STEMS


def intent_of(question: str) -> Intent:
    intent = Intent.NONE
    for candidate, pattern in _COMPILED.items():
        if pattern.search(question):
            intent |= candidate
    return intent


def kinds_named(question: str) -> list[str]:
    """The kinds of record that a question such as "the latest commits" names."""
    return [kind for kind, pattern in _KINDS.items() if pattern.search(question)]
