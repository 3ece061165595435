"""What a query says about code: the names, files and stack frames in it, and the weight of its other words."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pinpack.core.source_code import PROGRAM_SUFFIXES
from pinpack.retrieval.text.code_terms import folded
from pinpack.retrieval.text.languages import STOP_WORDS
from pinpack.retrieval.text.terms import Sparse, query_vector, stems_of, terms_of, tokens_of

_SUFFIX = "|".join(sorted(PROGRAM_SUFFIXES | {"md", "rst", "txt", "toml", "yml", "yaml", "json", "cfg", "ini", "xml"}))
_PATH = rf"(?<![\w.@~\\/-])(?:[\w.@~-]{{0,80}}+[\\/]){{0,30}}+[\w-][\w.-]{{0,80}}\.(?:{_SUFFIX})(?![\w(])"
# Python, Ruby and pytest give the function after the place. Java, JavaScript and C# give it before.
_FRAME = re.compile(
    rf"(?:\bat (?:async )?(?P<before>[\w$.<>]{{1,200}}) ?(?:\([^()\n]{{0,200}}\) in )?\(?)?(?P<path>{_PATH})"
    r"(?:\", line |:line |:|\()(?P<line>\d{1,7})"
    r"(?::\d+)?(?:[,:] ?in [`']?(?:block in )?(?P<after>[\w.#<>]{1,200}))?"
)
_NAMED_PATH = re.compile(_PATH)
_NAME = re.compile(r"[A-Za-z_$][\w$]*")
_IDENTIFIER = re.compile(r"[\w$]*(?:_|[a-z][A-Z]|[A-Z]{2}[a-z]{2})[\w$]*")
_NOISE = re.compile(
    r"(?s)<!--(?:(?!<!--).){0,5000}?-->|https?://\S+|^[\w.-]+(?: +|==)\d+\.\d[\w.]* *\r?$", re.MULTILINE
)
_NO_PROSE = re.compile(r"(?ms)^```.*?(?:^```|\Z)|^(?:#+ |\*\*[^*\n]{1,40}\*\*\s*$|- \[[ x]\] )[^\n]*")
_DEFINITION_WORDS = r"(?:function|method|class|struct|type|trait|interface|enum|module|macro|constant)"
_CALLED_A_DEFINITION = re.compile(rf"(?i)\b(\w+) {_DEFINITION_WORDS}\b|\b(?:calls?|callers? of|defines?) (\w+)\W*$")
_LONG_QUERY_CHARS = 300
_LONGEST_TITLE_CHARS = 200
_TITLE_WEIGHT = 2.5
_PASTED_WEIGHT = 0.5
_MOST_NAMES = 60
# Each frame further from the error counts this share of the one before.
_FRAME_DECAY = 0.6


class Frame(NamedTuple):
    path: str
    line: int
    function: str
    weight: float
    """1 for the frame that raised the error, and less for its callers."""


@dataclass(frozen=True, slots=True)
class CodeQuery:
    terms: Sparse
    """BM25's terms. In a long text, those of its title and those that it repeats count for more."""
    prose: str
    """The text without stack frames, code blocks and noise. The model reads only the start of a long text."""
    names: dict[str, float]
    """What may be the name of a definition, with how sure that is."""
    joined_words: frozenset[str]
    """Each word, and each two neighbours joined, as `folded` gives them."""
    stems: dict[str, float]
    paths: tuple[str, ...]
    frames: tuple[Frame, ...]


def question_of(text: str) -> str:
    """The part of a query that says what is asked. Of a long text, such as a bug report, that is its first line."""
    text = text.strip()
    if not is_long(text):
        return text
    return text.partition("\n")[0][:_LONGEST_TITLE_CHARS]


def is_long(text: str) -> bool:
    return len(text.strip()) > _LONG_QUERY_CHARS


def read_code_query(text: str) -> CodeQuery:
    question = question_of(text)
    frames = _frames(text)
    body = _NOISE.sub(" ", text) if is_long(text) else text
    prose = _FRAME.sub(" ", body)
    if frames and question.startswith("Traceback"):
        question = body.strip().rpartition("\n")[2][:_LONGEST_TITLE_CHARS]  # The error's message.

    names = _names(prose, 0.5 if is_long(text) else 1.0) | _names(question, 1.0)
    for frame in frames:
        if frame.function:
            names[frame.function] = max(frame.weight, names.get(frame.function, 0))
    surest = sorted(names, key=lambda name: (-names[name], name))[:_MOST_NAMES]
    words = [folded(token) for token in _NAME.findall(question) if token.casefold() not in STOP_WORDS]
    stems = dict.fromkeys(stems_of(prose), 1 / _TITLE_WEIGHT) | dict.fromkeys(stems_of(question), 1.0)
    return CodeQuery(
        terms=_weighted_terms(prose, question) if is_long(text) else query_vector(text),
        prose=" ".join(_NO_PROSE.sub(" ", prose).split()),
        names={name: names[name] for name in surest},
        joined_words=frozenset([*words, *map("".join, pairwise(words))]),
        stems=stems,
        paths=tuple(dict.fromkeys(path.replace("\\", "/") for path in _NAMED_PATH.findall(prose))),
        frames=frames,
    )


def _frames(text: str) -> tuple[Frame, ...]:
    found = list(_FRAME.finditer(text))
    # Python prints the frame that raised the error last, and the others print it first.
    if any(frame["after"] and frame["path"].endswith(".py") for frame in found):
        found.reverse()
    frames = []
    for depth, frame in enumerate(found[:_MOST_NAMES]):
        function = re.split(r"[.#]", frame["before"] or frame["after"] or "")[-1]
        frames.append(Frame(frame["path"].replace("\\", "/"), int(frame["line"]), function, _FRAME_DECAY**depth))
    return tuple(frames)


def _names(text: str, weight: float) -> dict[str, float]:
    """The words that are written as code: in backticks, with a dot or brackets, or in the case of an identifier."""
    text = _NAMED_PATH.sub(" ", text)
    words = list(_NAME.finditer(text))
    names: dict[str, float] = {}
    for number, word in enumerate(words):
        name = word[0]
        before = text[word.start() - 1 : word.start()]
        after = text[word.end() : word.end() + 2]
        is_marked = before in ("`", ".", ":") or after.startswith(("(", "`", "::")) or re.match(r"\.\w", after)
        if len(words) == 1 or _IDENTIFIER.fullmatch(name) or (is_marked and len(name) > 2):
            names[name] = weight
        elif number and name[0].isupper() and name.casefold() not in STOP_WORDS:
            names.setdefault(name, weight / 2)
    for found in _CALLED_A_DEFINITION.finditer(text):
        name = found[1] or found[2]
        if name.casefold() not in STOP_WORDS:
            names.setdefault(name, weight / 2)
    return names


def _weighted_terms(text: str, title: str) -> Sparse:
    counts = Counter(term for token in tokens_of(text) for term in terms_of(token))
    terms = {term: weight * (1 + math.log(counts[term]) / 2) for term, weight in query_vector(text).items()}
    # Pasted output and examples are mostly about other things than the fault.
    in_prose = query_vector(_NO_PROSE.sub(" ", text))
    terms |= {term: weight * _PASTED_WEIGHT for term, weight in terms.items() if term not in in_prose}
    for term, weight in query_vector(title).items():
        terms[term] = terms.get(term, 0) + weight * (_TITLE_WEIGHT - 1)
    return terms
