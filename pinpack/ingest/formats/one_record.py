"""A file that came with a mail or from a service is one record, even if it would be many on its own."""

from dataclasses import replace

from pinpack.core.records import PRIVATE, Draft, Span
from pinpack.ingest.formats.protocol import Part, Skipped


def unless_private(part: Part) -> Part:
    if isinstance(part, Draft) and PRIVATE in (part.readers or ()):
        return Skipped("a private event or message", "it would get the readers of what it came with")
    return part


def joined(drafts: list[Draft]) -> tuple[str, tuple[Span, ...]]:
    """Return one text and its spans for a file that would be many records on its own, such as a calendar."""
    texts = []
    spans = []
    start = 0
    for draft in drafts:
        heading = ""
        if draft.kind == "mail" or len(drafts) > 1:
            shown = {"From": draft.author, "Date": draft.time, "Subject": draft.title}
            heading = "".join(f"{name}: {value}\n" for name, value in shown.items() if value)
        if heading or not draft.spans:
            spans.append(Span(start))
        spans += [replace(span, start=start + len(heading) + span.start, quoted=False) for span in draft.spans]
        texts.append(heading + draft.text)
        start += len(texts[-1]) + len("\n\n")
    return "\n\n".join(texts), tuple(spans)
