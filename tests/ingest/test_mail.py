"""Mail: headers, mailboxes and quoted history."""

from email.message import EmailMessage

import pytest

from pinpack.ingest.formats.mail.body import text_of
from pinpack.ingest.formats.mail.message import parse
from pinpack.ingest.formats.mail.quotes import quote_spans
from tests.support.builders import counts, mail, mailbox, put

ORIGINAL = (
    "The gateway drops every fourth retry.\nWe saw it on Monday.\nIt cost us two hundred refunds.\nPlease advise."
)
QUOTE = "On Wednesday, Ann Roe wrote:\n" + "".join(f"> {line}\n" for line in ORIGINAL.splitlines())


DEEP = "Content-Type: message/rfc822\n\n" * 2000  # Nested past what the parser can follow.


def reply(body, **headers):
    return mail(body, "b@example.org", "Bob <bob@example.org>", "Re: Plans", In_Reply_To="<a@example.org>", **headers)


@pytest.mark.parametrize(
    ("message", "field", "expected"),
    [
        (mail("hello", sender='"Roe, Ann" <ann@example.org>'), "author", "Roe, Ann"),
        (mail("hello", sender="ann at example.org (=?utf-8?Q?Ann_R=C3=B6e?=)"), "author", "Ann Röe"),
        (mail("hello", sender=None, id=None, Date=None), "author", "unknown"),
        (mail("hello", subject="Grüße =?iso-8859-1?Q?caf=E9?=\n again"), "title", "Grüße café again"),
        (mail("hello café", Content_Type="text/plain; charset=unknown-8bit"), "text", "hello café"),
        (mail("<p>hello <b>there</b></p>", Content_Type="text/html"), "text", "hello there"),
        (mail("hello", Date="Tue, 2 Jan 2024 03:04:05 +0000 (UTC)"), "time", "2024-01-02 03:04:05+00:00"),
    ],
)
def test_headers_as_they_come(store, tmp_path, message, field, expected):
    assert store.ingest(put(tmp_path, {"m.EML": message}) / "m.EML").failed == []
    assert str(getattr(store.get(store.search("hello")[0].key), field)) == expected


def test_a_mailbox_is_split_only_at_real_separators_and_one_bad_mail_stops_nothing(store, tmp_path):
    body = "First.\n\nFrom the manual we know\nNote: more\n>From here on"
    box = put(tmp_path, {"in.mbox": mailbox(mail(body), DEEP, reply("Yes."), reply("Yes!"))})
    report = store.ingest(box / "in.mbox")
    assert (counts(report), [reason[:9] for _, reason in report.failed]) == ((2, 0, 0, 0), ["message 2"])
    assert store.get("in.mbox/a@example.org").text == body.replace(">From", "From")
    assert store.get("in.mbox/a@example.org").thread == store.get("in.mbox/b@example.org").thread
    assert counts(store.ingest(box / "in.mbox")) == (0, 0, 2, 0)


def test_a_mail_that_moves_between_mailboxes_stays_and_a_deleted_one_is_retired(store, tmp_path):
    folder = put(tmp_path / "mail", {"a.mbox": mailbox(mail("one"), reply("two"))})
    store.ingest(folder)
    assert counts(store.ingest(put(folder, {"a.mbox": "", "z.mbox": mailbox(mail("one"))}))) == (0, 0, 1, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_quote_is_left_out_only_for_those_who_can_read_the_original(store, tmp_path, order):
    put(tmp_path, {"first.eml": mail(ORIGINAL), "second.eml": reply(f"The gateway limit is three.\n\n{QUOTE}")})
    for name, readers in [("first.eml", ["ops"]), ("second.eml", None)][::order]:
        store.ingest(tmp_path / name, readers=readers)
    ops, other = (store.acting_as("x", groups).pack("gateway retry refunds").text for groups in (["ops"], []))
    assert ops.count("fourth retry") == other.count("fourth retry") == 1
    assert ("> We saw it" in ops, "> We saw it" in other) == (False, True)


@pytest.mark.parametrize(
    "body",
    [
        "See:\n> library(zebra)\n> stripes <- count(zebra)\n> plot(stripes)\n> summary(stripes)\n",
        "Below.\n-----Original Message-----\nFrom: Ann\n"
        + ORIGINAL.replace("Monday.", "Monday.\nBob: zebra stripes did"),
    ],
)
def test_what_only_looks_quoted_is_kept(store, tmp_path, body):
    store.ingest(put(tmp_path / "mail", {"1.eml": mail(ORIGINAL), "2.eml": reply(body)}))
    assert "zebra" in store.pack("zebra stripes").text


def test_the_public_list_archive_gives_its_distinct_messages(store, public_data):
    assert counts(store.ingest(public_data / "mail")) == (994, 0, 0, 0)
    assert counts(store.ingest(public_data / "mail")) == (0, 0, 994, 0)


def test_one_mail_in_two_mailboxes_is_for_the_readers_of_both(store, tmp_path):
    for name in ("ann", "bob"):
        store.ingest(put(tmp_path / name, {"m.eml": mail("hello")}), source="mail", readers=[name])
    assert store.get("mail/a@example.org").readers == ("ann", "bob")


@pytest.mark.parametrize(
    "history",
    [
        '<div class="gmail_quote">On Wed, Ann wrote:<br><blockquote class="gmail_quote">{}</blockquote></div>',
        '<p>1.5.2024, 12:00, Ann &lt;ann@example.org&gt;:</p><BLOCKQUOTE\ntype="cite">{}</BLOCKQUOTE>',
        '<hr><div id="divRplyFwdMsg"><b>From:</b> Ann<br><b>Sent:</b> 1 May<br><b>Subject:</b> Plans</div><p>{}</p>',
        '<div class="yahoo_quoted"><div>On Wednesday, 1 May, Ann wrote:</div><div>{}</div></div>',
    ],
)
def test_an_html_reply_doesnt_repeat_its_original(store, tmp_path, history):
    body = "<div>The gateway limit is three.</div>" + history.format(ORIGINAL.replace("\n", "<br>"))
    store.ingest(put(tmp_path / "mail", {"1.eml": mail(ORIGINAL), "2.eml": reply(body, Content_Type="text/html")}))
    assert [item.key for item in store.search("fourth retry refunds") if "refunds" in item.text] == [
        "mail/a@example.org"
    ]
    assert "limit is three" in store.pack("gateway limit").text


def test_the_public_html_replies_are_told_from_their_history(public_data):
    paths = list((public_data / "formats" / "html-mail-replies").iterdir())
    assert paths
    for path in paths:
        text = text_of(parse(b"Content-Type: text/html\n\n" + path.read_bytes()))
        own, history = quote_spans(text)
        assert (own.quoted, history.quoted, len(text[: history.start].split())) == (False, True, 6), path


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("between", "copies"), [("", 1), ("> Zebra.\n", 2)])
def test_a_quote_of_an_ancestor_is_left_out_unless_it_holds_more(store, tmp_path, order, between, copies):
    late = mail(f"The gateway is fixed.\n\n{QUOTE}{between}", "c@x", References="<a@example.org> <lost@x>")
    store.ingest(put(tmp_path / "mail", {"in.mbox": mailbox(*[mail(ORIGINAL), late][::order])}))
    found = store.search("fourth retry refunds")
    assert sum("fourth retry" in item.text for item in found) == copies


def test_a_mail_that_borrows_a_message_id_opens_nothing(store, tmp_path):
    private = mail("The offer is 90k.", To="bob@example.org")
    forged = mail("Hello.", sender="eve@example.org", To="bob@example.org")
    folder = put(tmp_path / "m", {"b.eml": private})
    store.ingest(folder, participants_read=True)
    store.ingest(put(folder, {"a.eml": forged}))
    eve = store.acting_as("eve@example.org")
    assert ["90k" in item.text for item in eve.pack(min_seq=1).items] == [False]
    assert "90k" in store.acting_as("ann@example.org").get("m/a@example.org").text


def test_a_thread_does_not_pad_a_pack_with_greetings(store, tmp_path):
    quote = "".join(f"> Line {n} of something else that was said long ago.\n" for n in range(5))
    reply = mail(
        f"Hi,\n\nOn Monday, Cy wrote:\n{quote}\nFine by me.", id="b@example.org", In_Reply_To="<a@example.org>"
    )
    store.ingest(put(tmp_path / "m", {"a.eml": mail("The gateway times out after nine seconds."), "b.eml": reply}))
    store.wait()
    assert "Hi," not in store.pack("When does the gateway time out?").text


def test_html_is_read_when_the_plain_part_is_a_stub_and_an_attached_env_stays_out(store, tmp_path):
    message = EmailMessage()
    message["From"], message["Message-ID"] = "ann@example.org", "<s@example.org>"
    message.set_content("Please view this mail in HTML.")
    message.add_alternative("<p>Your invoice is 42 euros.</p>", subtype="html")
    message.add_attachment("FOO=hunter2", filename=".env")
    assert store.ingest(put(tmp_path / "m", {"a.eml": message.as_bytes()})).added == 1
    assert "42 euros" in store.get("m/s@example.org").text
