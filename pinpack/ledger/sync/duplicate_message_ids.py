"""Telling apart different mails that have one Message-ID. Faulty programs send those, and anyone can forge one."""

import re
from dataclasses import replace

from pinpack.core.records import Draft
from pinpack.core.times import to_micros
from pinpack.ledger.append import fingerprint_of
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import RecordRow, same_readers, text_of
from pinpack.ledger.sync.file_keys import copies_of, rival_copies
from pinpack.ledger.versions import current_row, versions_of

_MAIL_THREAD_PREFIXES = ("mail:", "gmail:")
_SUFFIX_HEX_DIGITS = 8
_WORD = re.compile(r"\w+")
# The mail format puts these lines before a body. They are not compared, since each mailbox has its own labels.
_ENVELOPE = re.compile(r"\A(?:(?:To|Labels): .*\n)*")


def with_distinct_key(transaction: Transaction, draft: Draft, path: str, pass_id: str) -> Draft:
    """The draft, with a suffix on its key if a different mail has that key."""
    if not (draft.thread or "").startswith(_MAIL_THREAD_PREFIXES):
        return draft
    key = draft.key or ""
    current = current_row(transaction, key)
    if current is None:
        return draft
    fingerprint = fingerprint_of(draft)
    if current.fingerprint == fingerprint:
        return draft

    distinct_key = f"{key}~{fingerprint.hex()[:_SUFFIX_HEX_DIGITS]}"
    distinct = replace(draft, key=distinct_key)
    if current_row(transaction, distinct_key):  # An earlier ingest has told the two apart.
        return distinct
    is_still_in_a_file = bool(rival_copies(copies_of(transaction, key), path, pass_id))
    if is_still_in_a_file and not _is_same_mail(transaction, draft, current):
        return distinct

    was_stored_before = any(row.fingerprint == fingerprint for row in versions_of(transaction, key))
    if was_stored_before or same_readers(draft.readers, current):
        return draft
    # As a new version of the stored mail, the draft would open that mail's history to its own readers.
    return distinct


def _is_same_mail(transaction: Transaction, draft: Draft, stored: RecordRow) -> bool:
    """A mailing list adds a tag to the subject and a footer to the body, but leaves the date and the words."""
    if stored.mode == "write":  # The owner has written over the mail, and that text is no other mail.
        return True
    if draft.time is None or to_micros(draft.time) != stored.time:
        return False
    if not _one_contains_other(draft.title or "", stored.title or ""):
        return False
    body = _ENVELOPE.sub("", draft.text)
    stored_body = _ENVELOPE.sub("", text_of(transaction, stored.seq))
    return _one_contains_other(body, stored_body)


def _one_contains_other(one: str, other: str) -> bool:
    """Whether either text is the other with words before or after it."""
    one_words = _spaced_words(one)
    other_words = _spaced_words(other)
    return one_words in other_words or other_words in one_words


def _spaced_words(text: str) -> str:
    """The words with a space on each side, so that a part of a word never matches."""
    return " " + " ".join(_WORD.findall(text)) + " "
