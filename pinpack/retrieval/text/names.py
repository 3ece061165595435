"""The names in a text, and the titles that a chunk's record goes by."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple
from urllib.parse import unquote

from pinpack.core.source_code import is_program
from pinpack.retrieval.text.languages import STOP_WORDS
from pinpack.retrieval.text.spelling import unaccented
from pinpack.retrieval.text.terms import term_id

_WORD = re.compile(r"[^\W_]+")
_POSSESSIVE = re.compile(r"['’]s\b", re.IGNORECASE)
_NAME_WORD = re.compile(r"[^\W\d_]\.(?= )|[^\W_]+(?:[-'’.&][^\W_]+)*")
# These may stand between the capitalised words of a name.
_JOINING_WORDS = frozenset("of the and for in on to de del da di du la le van von der den bin al y".split())  # noqa: SIM905
_DAY_OR_MONTH = re.compile(
    r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?|(?:Jan|Feb)(?:r?uary)?|Mar(?:ch)?|Apr(?:il)?"
    r"|May|June?|July?|Aug(?:ust)?|(?:Sept?|Oct|Nov|Dec)(?:ember|ober)?"
)
_TWO_CAPITALS = re.compile(r"\b[^\W\da-z_][\w.'’-]{1,40} (?:[a-z]{1,3} ){0,2}[^\W\da-z_]\w")
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#\n]{1,200})(?:[|#][^\[\]\n]{0,200})?\]\]")
_RELATIVE_LINK = re.compile(r"\]\(<?(?![a-z]+:|/)([^()<>#?\"\n]{1,200})(?:[#?\"][^()\n]{0,200})?>?\)")
_DOCUMENT = r"\.(?:md|markdown|mdx|rst|txt|org|adoc|html?|pdf|docx?|odt|pptx|xlsx?|csv|ipynb)\b"
# A file's context is its name, or its own title with the name in brackets. The headings above the chunk follow.
_FILE_CONTEXT = re.compile(rf"(?is)(?:(?P<title>.+?) \()?(?P<path>.+?){_DOCUMENT}\)?(?: (?P<heading>.+?))?(?: > .*)?")
_SUFFIX = re.compile(rf"(?i){_DOCUMENT}$")
_QUALIFIER = re.compile(r" ?\(.*|, .*|: .*")
_MOST_WORDS = 12
_LEAST_LETTERS = 2


class Name(NamedTuple):
    written: str
    folded: str
    link: str = ""
    """If the writer made it a link, the path without its suffix. A relative link's begins with a dot."""
    may_be_a_word: bool = False
    """It is one word at the start of a sentence, so only a record of that title shows that it is a name."""

    def may_mean(self, key: str, linking_key: str) -> bool:
        """Whether the record with this key is where the name's link, if it has one, leads."""
        path = _SUFFIX.sub("", key).casefold()
        if self.link.startswith("."):
            return path == posixpath.normpath(posixpath.join(posixpath.dirname(linking_key), self.link)).casefold()
        return "/" not in self.link or f"/{path}".endswith(f"/{self.link}".casefold())


def folded_name(text: str) -> str:
    """The words alone, so that "The Night Shift's", `night-shift` and "Night Shift" meet."""
    words = _WORD.findall(unaccented(_POSSESSIVE.sub("", text)).casefold())
    return " ".join(words).removeprefix("the ")


def has_name(folded_text: str, folded: str) -> bool:
    return f" {folded} " in f" {folded_text} "


def title_term(folded: str) -> int:
    return term_id(f"titled {folded}")


@lru_cache(maxsize=10_000)
def titles_in(context: str) -> tuple[str, ...]:
    """The folded titles of the record that has a chunk with this context. "Brand (play)" is also just "Brand"."""
    file = _FILE_CONTEXT.fullmatch(context)
    if file:
        titles = [file["title"] or "", file["path"].rpartition("/")[2], file["heading"] or ""]
    elif is_program(context.partition(" ")[0]):
        return ()
    else:
        is_key = " " not in context
        titles = [context, context.rpartition("/")[2] if is_key else _QUALIFIER.sub("", context)]
    folded = dict.fromkeys(map(folded_name, titles))
    return tuple(title for title in folded if len(title) >= _LEAST_LETTERS and title.count(" ") < _MOST_WORDS)


def links_in(text: str) -> list[Name]:
    """The pages that wiki links and relative links lead to."""
    targets = [*_WIKI_LINK.findall(text), *(f"./{unquote(target)}" for target in _RELATIVE_LINK.findall(text))]
    paths = [_SUFFIX.sub("", target.strip().rstrip("/")) for target in targets]
    pages = [path.rpartition("/")[2] for path in paths]
    return _each_once(Name(page, folded_name(page), path) for page, path in zip(pages, paths, strict=True))


def names_in(text: str, *, also_single_words: bool) -> list[Name]:
    """The links, and then the runs of capitalised words."""
    runs = _capitalised_runs(text) if also_single_words or _TWO_CAPITALS.search(text) else ()
    long_enough = [run for run in runs if also_single_words or " " in run.written]
    wanted = [run for run in long_enough if not _DAY_OR_MONTH.fullmatch(run.written)]
    links = links_in(text)
    linked = {link.folded for link in links}
    surest_first = sorted(wanted, key=lambda name: name.may_be_a_word)
    return _each_once([*links, *(name for name in surest_first if name.folded not in linked)])


def _each_once(names: Iterable[Name]) -> list[Name]:
    first: dict[tuple[str, str], Name] = {}
    for name in names:
        if len(name.folded) >= _LEAST_LETTERS:
            first.setdefault((name.folded, name.link), name)
    return list(first.values())


def _capitalised_runs(text: str) -> Iterator[Name]:
    """Nothing shows where a name ends, so "Ann Roe of Acme Labs" gives itself, "Ann Roe" and "Acme Labs"."""
    for run in _runs(text):
        if run and _is_a_line_of_its_own(text, run[0].start(), run[-1].end()):
            continue
        is_capitalised = [False, *map(_is_capitalised, run), False]
        starts = [at for at in range(len(run)) if is_capitalised[at + 1] and not is_capitalised[at]]
        ends = [at for at in range(len(run)) if is_capitalised[at + 1] and not is_capitalised[at + 2]]
        for start, end in product(starts[:_MOST_WORDS], reversed(ends[:_MOST_WORDS])):
            words = run[start : end + 1]
            if not 0 < len(words) <= _MOST_WORDS:
                continue
            is_one_word = len(words) == 1 or (len(words) == 2 and words[1][0] == "I")
            yield _name_of(text, words, may_be_a_word=is_one_word and _begins_sentence(text, words[0].start()))
            if len(words) > 2 and _is_capitalised(words[1]):  # The first word may be a rank, or begin the sentence.
                yield _name_of(text, words[1:], may_be_a_word=False)


def _name_of(text: str, words: list[re.Match[str]], *, may_be_a_word: bool) -> Name:
    written = _POSSESSIVE.sub("", text[words[0].start() : words[-1].end()])
    return Name(written, folded_name(written), may_be_a_word=may_be_a_word)


def _is_a_line_of_its_own(text: str, start: int, end: int) -> bool:
    """Whether the words fill their line, as a greeting, "Best Regards" or a signature does."""
    before = text[start - 1 : start]
    after = text[end : end + 3].lstrip(",!. \r")[:1]
    return before in ("", "\n") and after in ("", "\n")


def _begins_sentence(text: str, start: int) -> bool:
    before = text[max(start - 4, 0) : start].rstrip(" \"'*#>-")
    return before[-1:] in ("", ".", "!", "?", "\n")


def _runs(text: str) -> Iterator[list[re.Match[str]]]:
    run: list[re.Match[str]] = []
    for word in _NAME_WORD.finditer(text):
        belongs = _is_capitalised(word) or word[0].lower() in _JOINING_WORDS
        if run and (not belongs or text[run[-1].end() : word.start()] != " " or _POSSESSIVE.search(run[-1][0])):
            yield run
            run = []
        if belongs:
            run.append(word)
    yield run


def _is_capitalised(word: re.Match[str]) -> bool:
    """A stop word counts only if it is all in capitals."""
    written = word[0]
    if not written[0].isupper():
        return False
    return written.lower().partition("'")[0] not in STOP_WORDS or written.isupper()
