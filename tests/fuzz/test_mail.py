"""Reading mail: mailboxes, headers, bodies and quotes."""

import tempfile
from pathlib import Path

import pytest

from pinpack.core.records import Draft
from pinpack.core.validation import checked_draft
from pinpack.ingest.formats.mail.mbox import is_mbox, read_mbox
from pinpack.ingest.formats.mail.message import is_eml
from pinpack.ingest.formats.mail.mime import shortened
from pinpack.ingest.formats.mail.quotes import quote_spans
from pinpack.ingest.formats.protocol import Failed, Unreadable
from tests.fuzz.harness import fuzz, survive
from tests.support.builders import mail, mailbox
from tests.support.formats import file_of

QUOTES = [
    *("> ", "On Monday, Ann ", "On ", "wrote", " wrote:", "schrieb ", "<a@b.org>:", "-----Original Message-----", "--"),
    *("__________", "From: Ann\n", "Sent: ", "De : ", "text ", "-- \n", "\n\n", *" \n>*_-@.:a"),
]
HTML = [
    *("<blockquote>", "</blockquote>", "<blockquote ", "<p>", "<br>", "<pre>", "&gt;", "\U000f0000", "\U000f0001", "<"),
]
HEADER_VALUES = [
    *("Ann Roe", "<ann@example.org>", "ann at example.org", " (Ann)", " at ", "=?utf-8?q?", "=?utf-8?b?", "=?x?Q?"),
    *("?=", "=?utf-8?q?a?=", "=?utf-16?b?2AA=?=", "=?utf-7?q?+2AA-?=", "=FF", "=0A", "Re: ", "Wed, 1 May 2024 "),
    *("12:00:00", " +9999", " 0001", " 99999999999", "text/plain", "; charset=", "; name=", "; name*=", "; name*0*="),
    *("utf-8''", "%00", "idna", "punycode", "unicode_escape", "\n ", *' ,;:<>@()[]"\\.=?a1'),
]
HEADERS = ["To", "Date", "Received", "References", "In-Reply-To", "X-Gmail-Labels", "X-GM-THRID", "Content-Type"]
MAILBOX = [
    *("From ann@example.org Wed May  1 12:00:00 2024\n", "From ", ">From ", "Wed ", "May ", "1 ", "12:00", "\n\n"),
    *("From: ann@example.org\n", "Subject: a\n", "Message-ID: <a@b>\n", "Content-Type: message/rfc822\n\n", "a:"),
    *("Content-Type: multipart/mixed; boundary=b\n\n", "Content-Type: multipart/alternative; boundary=b\n\n", "--b\n"),
    *("--b--\n", "Content-Type: text/html\n", "Content-Type: message/delivery-status\n\n", "QUJD\n", "=\n", "text\n"),
    *("Content-Transfer-Encoding: base64\n", "Content-Disposition: attachment; filename=a.txt\n", *" \n>"),
]


def parts_in(content):
    with tempfile.TemporaryDirectory() as folder:
        file = file_of(Path(folder), "inbox", content)
        is_mbox(file)
        is_eml(file)
        parts = list(read_mbox(file, lambda *_: []))
    for part in parts:
        if isinstance(part, Draft):
            checked_draft(part)
        # A mailbox goes on after any exception, and gives its class as the reason.
        assert not (isinstance(part, Failed) and "Error: " in part.reason), part
        assert not (isinstance(part, Failed) and "memory" in part.reason), part
    return parts


def find_quotes(text):
    starts = [span.start for span in quote_spans(text)]
    assert starts == sorted(set(starts))
    assert all(start < len(text) for start in starts)


def read_body(text):
    for content_type in ("text/plain; charset=utf-8; format=flowed", "text/html; charset=utf-8"):
        assert parts_in(mailbox(mail(text, Content_Type=content_type)))


def read_headers(value):
    headers = dict.fromkeys(HEADERS, value)
    assert parts_in(mailbox(mail("text", id=value, sender=value, subject=value, **headers)))


def read_mailbox(text):
    assert parts_in(mailbox("Subject: first\n" + text, mail("last")))[-1].text == "last"
    try:
        parts_in(text)
    except Unreadable:
        assert not text.startswith(mailbox("Subject: "))


def test_quotes_are_found_in_any_text():
    fuzz(find_quotes, QUOTES, short=1000, long=8)


def test_any_body_is_read():
    fuzz(read_body, QUOTES + HTML, short=100, long=2)


def test_any_headers_are_read():
    fuzz(read_headers, HEADER_VALUES, short=150, long=2)


def test_no_mail_stops_a_mailbox():
    fuzz(read_mailbox, MAILBOX, short=100, long=2)


HOSTILE_MAILS = {
    "nested quotes": mail("<blockquote>a" * 50_000, Content_Type="text/html"),
    "long address": mail("text", To="@" * 2_000_000),
    "nested groups": mail("text", To=":" * 5000),
    "open parameter": mail("text", Content_Type='text/plain; a="' + ";" * 500_000),
    "parameter in two forms": mail("text", Content_Type="text/plain; name*=a; name*0*=b"),
    "NUL in a charset": mail("text", Content_Type="text/plain; name*=%00''a"),
    "NULs": mail("text", To="\0\v=0A,utf-8''", Date="\0\v=0A,utf-8''", **{f"X{n}": "\0\va" for n in range(30)}),
    "punycode": mail("a" * 1_000_000 + "-" + "a9" * 500_000, Content_Type="text/plain; charset=punycode"),
    "many statuses": mail("Status: 5.0.0\n" * 20_000, Content_Type="message/delivery-status"),
    "no base64": mail("\nQ", Content_Type="message/rfc822", Content_Transfer_Encoding="base64"),
    "combining marks": mail("a" + "\u0301\u0323" * 150_000, Content_Type="text/plain; charset=utf-8"),
}


@pytest.mark.parametrize("name", HOSTILE_MAILS)
def test_a_hostile_mail_is_still_read(name):
    def read(text):
        assert parts_in(mailbox(text))[0].author == "Ann Roe"

    survive(read, HOSTILE_MAILS[name])


def test_an_overlong_header_is_not_cut_within_an_address():
    for padding in range(4):
        addresses = " " * padding + "a" * padding + ",ann@example.org.uk" * 10_000
        assert shortened("To", addresses).endswith(",ann@example.org.uk")
