"""A ticket and its comments as records, whichever tracker they came from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime

from pinpack.core.links import IS, MENTIONS
from pinpack.core.records import Draft, Link

Facts = Mapping[str, str | list[str]]


@dataclass(frozen=True, slots=True)
class Post:
    """A ticket's description, or one of its comments."""

    text: str
    author: str
    time: datetime | None
    url: str = ""


@dataclass(frozen=True, slots=True)
class Ticket:
    source: str
    default_time: datetime
    """The time of a post that has none."""
    names: tuple[str, ...]
    """What the ticket is called, from the fullest name to the shortest: `acme/shop#42`, `#42`."""
    summary: str
    revised: datetime | None = None

    def draft(self, post: Post, facts: Facts, links: tuple[Link, ...] = (), state_since: date | None = None) -> Draft:
        """The facts stand in the text, and are the record's metadata, as in `fix_versions` for "Fix versions"."""
        known = {name: value for name, value in facts.items() if value}
        shown = {name: value if isinstance(value, str) else ", ".join(value) for name, value in known.items()}
        if state_since:
            shown["State"] += f" on {state_since}"
        facts_line = "; ".join(f"{name}: {value}" for name, value in shown.items())
        head = f"{self.names[-1]} {self.summary}\n{facts_line}".rstrip()
        own_names = [Link(IS, f"ticket:{name}") for name in self.names]
        draft = self._draft(self._key, f"{head}\n\n{post.text}", post, (*own_names, *links))
        return replace(draft, metadata={name.lower().replace(" ", "_"): value for name, value in known.items()})

    def comment(self, comment_id: str, post: Post, links: tuple[Link, ...] = ()) -> Draft:
        to_ticket = Link(MENTIONS, f"ticket:{self.names[0]}")
        return self._draft(f"{self._key}/{comment_id}", post.text, post, (to_ticket, *links))

    @property
    def _key(self) -> str:
        return f"{self.source}/{self.names[0]}"

    def _draft(self, key: str, text: str, post: Post, links: tuple[Link, ...]) -> Draft:
        # A full name is the same in every source, so comments that were exported apart find their ticket.
        has_full_name = not self.names[0].startswith("#")
        return Draft(
            text.replace("\r\n", "\n").strip(),
            key=key,
            kind="ticket",
            source=self.source,
            author=post.author or None,
            thread=self.names[0] if has_full_name else self._key,
            time=post.time or self.default_time,
            title=f"{self.names[0]} {self.summary}",
            url=post.url or None,
            mode="mirror",
            revised=self.revised,
            links=links,
        )
