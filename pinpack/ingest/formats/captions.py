"""Captions of meetings and videos, in WebVTT or SubRip: a record for each turn, or one document if nobody is named."""

import html
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from pinpack.core.records import Span
from pinpack.ingest.formats.protocol import Part, Reader, Skipped, SourceFile
from pinpack.ingest.formats.sections import Section, document_drafts, tidy
from pinpack.ingest.formats.sniffing import damaged, opening, require_text

_SUBRIP_START = re.compile(r"\d+ *\n\d+:\d\d:\d\d[,.]\d+ --> ")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_TAG = re.compile(r"</?(?:[a-z]+(?:[. ][^<>]*)?|\d[\d:.]*)>|\{\\an\d\}")
# Zoom puts the speaker's name before each caption's words.
_NAMED = re.compile(r"([^\s:][^:]{0,60}): (.*)")
_PASSAGE_CHARS = 500
_UNKNOWN_SPEAKER = "unnamed speaker"


class _Cue(NamedTuple):
    start: str
    speaker: str
    text: str


def _accepts(file: SourceFile) -> bool:
    start = opening(file)
    return file.suffix in {".vtt", ".srt"} or start.startswith("WEBVTT") or _SUBRIP_START.match(start) is not None


def _read(file: SourceFile) -> Iterator[Part]:
    require_text(file, "captions")
    text = re.sub(r"[ \t]+$", "", file.text().lstrip(), flags=re.MULTILINE)
    if not text:
        return
    captions = _captions(file, text)
    unread = text.count(" --> ") - len(captions)
    if unread > 0:
        yield Skipped(f"{unread:,} of the captions", "a caption without words, or with a malformed time, is left out")
    cues = _with_named_speakers(list(_cues(captions)))
    if any(cue.speaker for cue in cues):
        yield from _turns(file, cues)
    else:
        yield from document_drafts(file, _passages(cues))


def _captions(file: SourceFile, text: str) -> list[tuple[str, list[str]]]:
    """The start and the lines of each caption."""
    import webvtt

    try:
        parsed = webvtt.from_buffer(io.StringIO(text), format="vtt" if text.startswith("WEBVTT") else "srt")
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise damaged(file, f"it is neither WebVTT nor SubRip: {error}") from error
    return [(caption.start.partition(".")[0], caption.lines) for caption in parsed]


def _cues(captions: list[tuple[str, list[str]]]) -> Iterator[_Cue]:
    previous_line = ""
    for start, lines in captions:
        # Rolling captions begin with the line that the one before ended with.
        is_rolling = len(lines) > 1 and _TAG.sub("", lines[0]) == previous_line
        previous_line = _TAG.sub("", lines[-1]) if lines else ""
        pieces = ["", *_VOICE.split(" ".join(lines[1:] if is_rolling else lines))]
        for speaker, words in zip(pieces[::2], pieces[1::2], strict=True):
            text = tidy(html.unescape(_TAG.sub("", words)))
            if text:
                yield _Cue(start, tidy(html.unescape(speaker)), text)


def _with_named_speakers(cues: list[_Cue]) -> list[_Cue]:
    """A few captions with a colon in them are only sentences. If most have one, it follows the speaker's name."""
    matches = [None if cue.speaker else _NAMED.fullmatch(cue.text) for cue in cues]
    times_named = Counter(match[1] for match in matches if match)
    matches = [match if match and (times_named[match[1]] > 1 or _is_name(match[1])) else None for match in matches]
    if 2 * sum(match is not None for match in matches) <= len(cues):
        return cues
    return [_Cue(cue.start, *match.groups()) if match else cue for cue, match in zip(cues, matches, strict=True)]


def _is_name(text: str) -> bool:
    words = text.split()
    return 2 * sum(word[0].islower() for word in words) < len(words) or len(words) == 1


def _turns(file: SourceFile, cues: list[_Cue]) -> Iterator[Part]:
    turns_by_start: Counter[str] = Counter()
    for speaker, group in groupby(cues, lambda cue: cue.speaker):
        turn = list(group)
        start = turn[0].start
        turns_by_start[start] += 1
        key = f"{file.key}#{start}" + (f"-{turns_by_start[start]}" if turns_by_start[start] > 1 else "")
        draft = file.draft(" ".join(cue.text for cue in turn), "message", [Span(0, start)])
        yield replace(draft, key=key, author=speaker or _UNKNOWN_SPEAKER, thread=file.key)


def _passages(cues: list[_Cue]) -> Iterator[Section]:
    """Join captions up to the end of a sentence, so that each chunk shows where in the recording it begins."""
    passage: list[_Cue] = []
    chars = 0
    for number, cue in enumerate(cues, 1):
        passage.append(cue)
        chars += len(cue.text)
        ends_sentence = cue.text.endswith((".", "!", "?", "。"))
        if number == len(cues) or chars > _PASSAGE_CHARS * (1 if ends_sentence else 2):
            yield Section(" ".join(each.text for each in passage) + "\n\n", passage[0].start)
            passage = []
            chars = 0


CAPTIONS = Reader("captions", _accepts, _read)
