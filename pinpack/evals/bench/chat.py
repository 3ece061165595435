"""The main workload: a team's chat, and the turns in which its members write to it and ask about it."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count, islice, product
from typing import NamedTuple

from pinpack.core.records import Entry
from pinpack.core.validation import draft_from
from pinpack.evals.bench.corpus import GROUP, OTHER_GROUP, Embedded, Variations, paired
from pinpack.evals.bench.generator import FIRST_NAMES, generated_set
from pinpack.evals.datasets.types import QuestionSet
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.retrieval.embedders import Vector

LONG_QUERY_WORDS = 550
SOURCE = "chat"
_CALLER_COUNT = 40
_LAST_NAMES = ("Okafor", "Lindqvist", "Moreau", "Tanaka")
_GROUPS = (GROUP, OTHER_GROUP)
_MESSAGE_WORDS = range(5, 61)
_THREAD_MESSAGES = 20
_LEAST_MESSAGES = 100
# The history has this length at every size, so a larger store has more messages on the day that a question names.
_FIRST_TIME = datetime(2024, 1, 1, tzinfo=UTC)
_HISTORY = timedelta(days=730)
_TIME_BETWEEN_MESSAGES = timedelta(seconds=40)
_TOPIC_WORDS = 4
_QUESTION_FORMS = (
    "What did {author} say about {topic} on {time.day} {time:%B %Y}?",
    "Why did {author} bring up {topic} in {time:%B %Y}?",
    "What did {author} tell {colleague} about {topic} on {time:%Y-%m-%d}?",
    "Who answered {author} about {topic} on {time:%B} {time.day}, {time.year}?",
)


class Member(NamedTuple):
    name: str
    group: str


def _members() -> list[Member]:
    """The groups alternate in pairs, so that a caller may read every second write that precedes its pack."""
    names = islice(product(_LAST_NAMES, FIRST_NAMES), _CALLER_COUNT)
    return [Member(f"{first} {last}", _GROUPS[number // 2 % 2]) for number, (last, first) in enumerate(names)]


MEMBERS = _members()


class Message(NamedTuple):
    text: str
    author: Member
    thread: str
    time: datetime


class Turn(NamedTuple):
    """One member writes a reply in a thread, and then the next member asks a question."""

    writer: Member
    text: str
    thread: str
    asker: Member
    question: str


@dataclass(frozen=True, slots=True)
class Chat:
    """The real messages of a store of `size` records. Copies of them make up the rest."""

    size: int
    threads: list[list[Message]]

    @classmethod
    def of(cls, sets: Sequence[QuestionSet], size: int) -> "Chat":
        """Take the short messages of the sets, or generated ones if the sets have hardly any."""
        texts_by_thread = _threads_of(sets)
        if sum(map(len, texts_by_thread)) < _LEAST_MESSAGES:
            texts_by_thread = _threads_of([generated_set()])
        rng = random.Random(0)
        rng.shuffle(texts_by_thread)
        texts_by_thread = _first_messages(texts_by_thread, size)
        threads = []
        for number, texts in enumerate(texts_by_thread):
            group = _GROUPS[number % 2]
            speakers = rng.sample([member for member in MEMBERS if member.group == group], 3)
            start = _FIRST_TIME + _HISTORY * (number / len(texts_by_thread))
            times = (start + position * _TIME_BETWEEN_MESSAGES for position in count())
            threads.append([Message(text, rng.choice(speakers), f"t{number}", next(times)) for text in texts])
        return cls(size, threads)

    @property
    def real_messages(self) -> int:
        return sum(map(len, self.threads))

    def real(self) -> list[Entry]:
        entries = []
        for thread in self.threads:
            for position, message in enumerate(thread):
                fields = {
                    "text": message.text,
                    "key": f"{message.thread}.{position}",
                    "kind": "message",
                    "source": SOURCE,
                    "author": message.author.name,
                    "thread": message.thread,
                    "time": message.time,
                    "readers": [message.author.group],
                }
                entries.append(chunk_draft(draft_from(fields)))
        return entries

    def embedded(self, entries: Sequence[Entry], vectors: Vector) -> Iterator[Embedded]:
        """All records, in the order of time: after each real thread come copies of threads that are drawn by chance."""
        real = paired(entries, vectors)
        unread = iter(real)
        threads = [list(islice(unread, len(thread))) for thread in self.threads]
        variations = Variations(real)
        rng = random.Random(0)
        copy_numbers = count(1)
        copies_in_all = self.size - len(real)
        copies = 0
        for number, thread in enumerate(threads):
            yield from thread
            copies_due = copies_in_all * (number + 1) // len(threads)
            while copies < copies_due:
                original = rng.choice(threads)[: copies_in_all - copies]
                start = _FIRST_TIME + _HISTORY * ((number + rng.random()) / len(threads))
                copy_number = next(copy_numbers)
                for position, record in enumerate(original):
                    yield _moved(variations.copy(record, copy_number), start + position * _TIME_BETWEEN_MESSAGES)
                copies += len(original)

    def turns(self) -> Iterator[Turn]:
        """Endless turns, the same on every call. A question is about a real message that the asker may read."""
        rng = random.Random(0)
        readable: dict[str, list[Message]] = defaultdict(list)
        for thread in self.threads:
            readable[thread[0].author.group] += thread
        for number in count():
            writer = MEMBERS[number % len(MEMBERS)]
            asker = MEMBERS[(number + 1) % len(MEMBERS)]
            answered, other = rng.choices(readable[writer.group], k=2)
            question = _question(rng.choice(readable[asker.group]), rng)
            yield Turn(writer, _spliced(answered.text, other.text), answered.thread, asker, question)

    def long_queries(self, wanted: int) -> list[str]:
        """Messages of one group, run together as in a pasted conversation."""
        words = [word for thread in self.threads[::2] for message in thread for word in message.text.split()]
        rng = random.Random(0)
        starts = rng.choices(range(len(words)), k=wanted)
        return [" ".join(words[(start + step) % len(words)] for step in range(LONG_QUERY_WORDS)) for start in starts]


def _threads_of(sets: Sequence[QuestionSet]) -> list[list[str]]:
    """The short messages of the sets, by thread. Long threads are cut up, so that each group gets half."""
    threads = defaultdict(list)
    for question_set in sets:
        for corpus in question_set.corpora:
            for record in corpus.records or ():
                if record.get("thread") and len(record["text"].split()) in _MESSAGE_WORDS:
                    threads[question_set.name, corpus.name, record["thread"]].append(record["text"])
    parts = []
    for texts in threads.values():
        parts += [texts[start : start + _THREAD_MESSAGES] for start in range(0, len(texts), _THREAD_MESSAGES)]
    return parts


def _first_messages(threads: Sequence[list[str]], wanted: int) -> list[list[str]]:
    kept = []
    for texts in threads:
        if wanted <= 0:
            break
        kept.append(texts[:wanted])
        wanted -= len(texts)
    return kept


def _moved(record: Embedded, time: datetime) -> Embedded:
    draft = replace(record.entry.draft, time=time)
    return replace(record, entry=replace(record.entry, draft=draft))


def _spliced(first: str, second: str) -> str:
    """Half of each message. The text is new to the store, so the model has to embed it."""
    first_words = first.split()
    second_words = second.split()
    return " ".join(first_words[: len(first_words) // 2] + second_words[len(second_words) // 2 :])


def _question(message: Message, rng: random.Random) -> str:
    """The topic is the message's longest words, in their own order."""
    words = list(dict.fromkeys(re.findall(r"\w+", message.text.lower())))
    longest = sorted(words, key=len, reverse=True)[:_TOPIC_WORDS]
    topic = " ".join(word for word in words if word in longest)
    colleague = rng.choice([member for member in MEMBERS if member.group == message.author.group])
    form = rng.choice(_QUESTION_FORMS)
    return form.format(author=message.author.name, colleague=colleague.name, topic=topic, time=message.time)
