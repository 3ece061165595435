"""Seeded inputs for a parser, made from the words of its grammar, and the caps under which it must read them."""

import os
import random
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

ROUNDS = int(os.environ.get("PINPACK_FUZZ_ROUNDS", "1"))
SEED = os.environ.get("PINPACK_FUZZ_SEED", "0")
LONG_CHARS = 100_000

# Inputs take a small part of this, so only a hang or a cost that grows too fast reaches it.
_MOST_CPU_SECONDS = 10
_MOST_ADDED_BYTES = 2**30
_MEMORY_FILE = Path("/proc/self/statm")

LINE_BREAKS = [*"\n\r\v\f\x1c\x85\u2028\u2029", "\r\n"]
INVISIBLES = [*"\0\t\x1b\x7f\xa0\xad\u034f\u061c\u115f\u1680\u180b\u200b\u202e\u2800\u3164\ufe0f\ufeff\U000e0020"]
# These change their length or their class when their case is changed or they are normalised, or are unusual digits.
SHAPE_SHIFTERS = [*"ıİſ\u212aßﬁǅΣ²½①٣３\u0301\ufdfa日ก’😀\U0010ffff", "\u0301\u0323"]
ODD = [*LINE_BREAKS, *INVISIBLES, *SHAPE_SHIFTERS]
_LOOK_ALIKES = {"i": "ıİ", "s": "ſ", "k": "\u212a", "1": "①١１", "2": "²２", "3": "٣３", " ": "\xa0\n\t"}


class Hang(BaseException):
    """It is no Exception, so that a parser which catches all of those can't hide it."""


@contextmanager
def capped(given):
    """Fail if the block takes too much CPU time or memory. A failure shows the two ends of `given`."""

    def stop(*_):
        raise Hang(f"more than {_MOST_CPU_SECONDS} s of CPU time")

    handler = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    try:
        with _memory_cap():
            yield
    except BaseException as error:
        shown = ascii(given)
        error.add_note(f"The input was {shown if len(shown) < 1000 else shown[:400] + ' ... ' + shown[-200:]}")
        raise
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)


@contextmanager
def _memory_cap():
    if not _MEMORY_FILE.exists():  # Only Linux tells what is in use, and enforces the limit.
        yield
        return
    in_use = int(_MEMORY_FILE.read_text().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (in_use + _MOST_ADDED_BYTES, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def draws(name, count):
    """Yield a source of randomness for each of `count` cases, in each round."""
    for number in range(count * ROUNDS):
        yield random.Random(f"{SEED} {name} {number}")


def mixed(rng, words, most_words=20):
    """Some of the words in any order, with odd characters among them and in them."""
    return "".join(_word(rng, words) for _ in range(rng.randint(1, most_words)))


def pumped(rng, words, chars=LONG_CHARS):
    """A few words again and again between two others, which is what makes a pattern go back and try again.

    Some are numbered, so that no cache or set can take the work away.
    """
    start = mixed(rng, words, 3) if rng.random() < 0.7 else ""
    unit = mixed(rng, words, rng.choice([1, 1, 2, 3]))
    end = mixed(rng, words, 3)
    if rng.random() < 0.2:
        middle = "".join(f"{number}{unit}" for number in range(chars // (len(unit) + 4)))
    else:
        middle = unit * (chars // len(unit))
    return start + middle + end


def fuzz(check, words, *, short, long):
    """Give `check` so many short mixtures of the words, and so many long repetitions."""
    for rng in draws(check.__name__, short):
        survive(check, mixed(rng, words))
    for rng in draws(f"long {check.__name__}", long):
        survive(check, pumped(rng, words))


def survive(check, given):
    with capped(given):
        check(given)


def _word(rng, words):
    if rng.random() < 0.1:
        return rng.choice(ODD)
    word = rng.choice(words)
    if rng.random() < 0.1:
        return "".join(rng.choice(char + _LOOK_ALIKES.get(char, "")) for char in word)
    return word
