"""A passage at growing sizes: first its head and its best lines, then more around them, and at last all of it."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator

from pinpack.core.blocks import are_adjacent
from pinpack.core.paragraphs import is_heading
from pinpack.core.source_code import container_name, function_name
from pinpack.core.statements import head_of
from pinpack.packer.pieces import Piece
from pinpack.packing.gaps import piece_of
from pinpack.packing.record_text import Passage

# The first outline is filled to this length, and each later one adds about a step.
_BRIEF_CHARS = 320
_STEP_CHARS = 700
# If no more than this would be left out, the whole passage is shown: a gap costs a line too.
_SLACK_CHARS = 240
# A definition's first line is offered alone only if that saves more than this.
_POINTER_SAVES_CHARS = 100
# A term that is shown already adds this share of its value.
_REPEAT_SHARE = 0.25
# A block gains this much for lying in a chunk that is a hit. That decides when the match is by meaning alone.
_HIT_CHUNK_VALUE = 0.2
_MOST_RANKED_MATCHES = 24
# A passage grows around this many of its best matches.
_MOST_ANCHORS = 3

Terms = dict[int, float]
TermsIn = Callable[[str], Terms]
"""Gives the query's terms that a text has, with their weights."""


def growing_pieces(passage: Passage, template: Piece, terms_in: TermsIn, hits: Collection[int]) -> Iterator[Piece]:
    """Each piece has all that the one before it has. `hits` are the positions of the record's chunks that are hits."""
    wanted = _without_boilerplate(passage, terms_in)
    if not wanted:
        return
    whole_chars = _chars(passage, wanted)
    if whole_chars > _BRIEF_CHARS + _SLACK_CHARS:
        for outline in _growing_outlines(passage, wanted, terms_in, template.position, hits):
            if whole_chars - outline.chars <= _SLACK_CHARS:
                break
            yield piece_of(passage, template, outline.shown, wanted)
    yield piece_of(passage, template, set(wanted), wanted)


class _Outline:
    """The blocks of a passage that are shown so far."""

    def __init__(self, passage: Passage, wanted: list[int]) -> None:
        self.shown: set[int] = set()
        self.chars = 0
        self._passage = passage
        self._wanted = set(wanted)
        self._first_child: dict[int, int] = {}
        for number in wanted:
            block = passage.blocks[number]
            if block.parent is not None and not block.is_comment:
                self._first_child.setdefault(block.parent, number)

    def add(self, number: int, most_chars: float = float("inf")) -> bool:
        """Show a block with those that it can't be read without, unless the outline would grow too long."""
        added = self._with_context(number)
        chars = self.chars + _chars(self._passage, added)
        if added and chars > most_chars:
            return False
        self.shown |= added
        self.chars = chars
        return True

    def _with_context(self, number: int) -> set[int]:
        blocks = self._passage.blocks
        added: set[int] = set()
        parents: set[int | None] = set()
        pending = [number]
        while pending:
            fresh = self._with_needs(pending, added)
            parents.update(blocks[each].parent for each in fresh)
            # A line such as `try:`, or a heading, says nothing until something stands under it.
            pending = [self._first_child[each] for each in fresh if each not in parents and self._needs_body(each)]
        return added

    def _with_needs(self, pending: list[int], added: set[int]) -> list[int]:
        """Put the pending blocks in `added`, with their parents and all that they need. Return those that are new."""
        fresh = []
        while pending:
            number = pending.pop()
            if number in self.shown or number in added or number not in self._wanted:
                continue
            added.add(number)
            fresh.append(number)
            block = self._passage.blocks[number]
            pending += block.needs
            if block.parent is not None:
                pending.append(block.parent)
            if self._describes_next(number):
                pending.append(number + 1)
        return fresh

    def _describes_next(self, number: int) -> bool:
        """Whether the block is a comment right above a statement. A docstring is about what stands above it."""
        blocks = self._passage.blocks
        if not blocks[number].is_comment or number + 1 == len(blocks):
            return False
        comment, following = blocks[number : number + 2]
        if following.is_comment or following.parent != comment.parent or following.chars > _BRIEF_CHARS:
            return False
        is_docstring = self._passage.text_of(number).endswith(('"""', "'''"))
        return not is_docstring and are_adjacent(self._passage.source.text, comment.end, following.start)

    def _needs_body(self, number: int) -> bool:
        if number not in self._first_child:
            return False
        if self._passage.source.record.kind != "code":
            return is_heading(self._passage.text_of(number))
        return self._passage.blocks[number].parent is not None and not _is_definition(self._passage, number)


def _growing_outlines(
    passage: Passage, wanted: list[int], terms_in: TermsIn, best_hit: int, hits: Collection[int]
) -> Iterator[_Outline]:
    """Yield one outline again and again, each time with more in it."""
    terms = {number: terms_in(passage.text_of(number)) for number in wanted}
    heads = _heads(passage, wanted)
    matches = _best_matches(passage, terms, best_hit, hits)
    outline = _Outline(passage, wanted)
    for number in (*matches[:1], *heads):
        outline.add(number)

    # Code that matches by its words is shown without filling. A sentence needs its neighbours to be understood.
    is_terse = passage.source.record.kind == "code" and any(terms.values())
    seen = {term for number in outline.shown for term in terms[number]}
    for number in matches:
        if terms[number].keys() - seen and outline.add(number, _BRIEF_CHARS):
            seen.update(terms[number])
    rest = deque(_by_nearness(passage, wanted, matches[:_MOST_ANCHORS] or heads))
    if not is_terse:
        _grow(outline, rest, _BRIEF_CHARS)
    if not outline.shown:
        outline.add(rest[0])
    yield outline

    rest = deque(sorted([*matches, *rest], key=lambda number: _is_deep_in_comment(passage, number)))
    while rest:
        most_chars = max(outline.chars, _BRIEF_CHARS) + _STEP_CHARS
        while rest and rest[0] in outline.shown:
            rest.popleft()
        if rest:
            outline.add(rest.popleft())
            _grow(outline, rest, most_chars)
            yield outline


def pointer_to(passage: Passage, template: Piece, terms_in: TermsIn) -> Piece | None:
    """The least that says what a definition is: its first line. None if the passage has no such line, or is short."""
    wanted = _without_boilerplate(passage, terms_in)
    heads = _heads(passage, wanted) if wanted and passage.source.record.kind == "code" else []
    outline = _Outline(passage, wanted)
    for number in heads:
        outline.add(number)
    if not heads or _chars(passage, wanted) - outline.chars <= _POINTER_SAVES_CHARS:
        return None
    return piece_of(passage, template, outline.shown, wanted)


def _is_deep_in_comment(passage: Passage, number: int) -> bool:
    """The later paragraphs of a long comment come after the code, which they would otherwise crowd out."""
    parent = passage.blocks[number].parent
    return parent is not None and passage.blocks[parent].is_comment


def _grow(outline: _Outline, rest: deque[int], most_chars: int) -> None:
    while rest and outline.add(rest[0], most_chars):
        rest.popleft()


def _without_boilerplate(passage: Passage, terms_in: TermsIn) -> list[int]:
    own = [number for number in range(len(passage.blocks)) if number not in passage.boilerplate]
    # A signature is the answer if it has several words of the query that the mail itself lacks, as for a phone number.
    terms = {number: terms_in(passage.text_of(number)).keys() for number in passage.boilerplate}
    if all(len(found) <= 1 for found in terms.values()):
        return own
    own_terms = {term for number in own for term in terms_in(passage.text_of(number))}
    needed = [number for number, found in terms.items() if len(found - own_terms) > 1]
    return sorted([*own, *needed])


def _heads(passage: Passage, wanted: list[int]) -> list[int]:
    """What says which passage it is: the first line of a definition, a heading, or the subject of a commit."""
    kind = passage.source.record.kind
    if kind != "code":
        return wanted[:1] if kind == "commit" or is_heading(passage.text_of(wanted[0])) else []
    outermost = (number for number in wanted if passage.blocks[number].parent is None)
    for number in outermost:
        if _is_definition(passage, number):
            return [number]
    return []


def _is_definition(passage: Passage, number: int) -> bool:
    block = passage.blocks[number]
    head = head_of(passage.source.text, block)
    return not block.is_comment and bool(function_name(head) or container_name(head))


def _best_matches(passage: Passage, terms: dict[int, Terms], best_hit: int, hits: Collection[int]) -> list[int]:
    """The blocks that match, each chosen for the terms that those before it lack.

    If no block matches, the result is one block of the best hit's chunk.
    """
    source = passage.source
    positions = {number: source.first_position + source.chunk_at(passage.blocks[number].start) for number in terms}
    # A term that is all over the passage doesn't tell which of its lines to show.
    blocks_with = Counter(term for found in terms.values() for term in found)
    # The head is always shown, so a line that only repeats its terms adds little.
    heads = _heads(passage, list(terms))
    seen = {term for number in heads for term in terms[number]}

    def value(number: int) -> float:
        of_terms = 0.0
        for term, weight in terms[number].items():
            of_terms += weight * (_REPEAT_SHARE if term in seen else 1) / blocks_with[term] ** 0.5
        of_place = _HIT_CHUNK_VALUE if positions[number] in hits else 0.0
        if positions[number] == best_hit:
            of_place += 2 * _HIT_CHUNK_VALUE
        chars = passage.blocks[number].chars
        # A greeting or a brace is no better for being short, but a long block must bring more.
        of_place *= min(chars / 60, 1)
        length_cost: float = max(chars, 150) ** 0.35
        return (of_place + of_terms) / length_cost

    matching = [number for number, found in terms.items() if found]
    if not matching:
        in_best_hit = [number for number in terms if positions[number] == best_hit]
        return sorted(in_best_hit, key=value, reverse=True)[:1]
    chosen = heads.copy() if seen >= blocks_with.keys() else []
    candidates = sorted(set(matching) - set(chosen), key=lambda number: (-value(number), number))
    del candidates[_MOST_RANKED_MATCHES:]
    while candidates:
        best = max(candidates, key=value)
        candidates.remove(best)
        chosen.append(best)
        seen.update(terms[best])
    return chosen


def _by_nearness(passage: Passage, wanted: list[int], anchors: list[int]) -> list[int]:
    """The blocks, nearest to an anchor first. The first lines of a class's members lead, since they outline it."""
    blocks = passage.blocks
    is_code = passage.source.record.kind == "code"

    def place(number: int) -> tuple[bool, float]:
        parent = blocks[number].parent
        is_member = is_code and parent is not None and blocks[parent].parent is None
        # What follows a match goes on from it, and so is a little nearer than what precedes it.
        distances = (number - anchor if number > anchor else 1.5 * (anchor - number) for anchor in anchors)
        return not (is_member and _is_definition(passage, number)), min(distances, default=number)

    return sorted(wanted, key=place)


def _chars(passage: Passage, numbers: Iterable[int]) -> int:
    return sum(passage.blocks[number].chars + 1 for number in numbers)
