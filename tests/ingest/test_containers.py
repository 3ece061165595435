"""Formats that wrap their text in markup or in other files give the text, and count what they leave out."""

import base64
import json
import random
import subprocess
from dataclasses import replace

import pytest
import zstandard

from pinpack.ingest.formats import limits, registry
from pinpack.ingest.formats.protocol import Unreadable
from tests.support.builders import counts, keys, mail, put
from tests.support.formats import archive, left_out, lines_of, read

PICTURE = random.Random(1).randbytes(3001)
ENCODED = base64.b64encode(PICTURE).decode()


def said(parts):
    return [(part.author, part.text) for part in parts if hasattr(part, "author")]


def test_a_notebook(tmp_path):
    outputs = [
        {"output_type": "stream", "text": ["10%\r", "done\n"]},
        {"output_type": "display_data", "data": {"image/png": ENCODED, "text/plain": "<Figure size 640x480>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'sku'", "traceback": ["\x1b[31mlong"]},
        {"output_type": "stream", "text": "row\n" * 2000},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Stock\n", 'The "floor" is 9.']},
        {"cell_type": "code", "source": "# no heading\nplot()", "outputs": outputs},
    ]
    parts = read(tmp_path, "a.ipynb", {"cells": cells, "metadata": {"kernelspec": {"language": "python"}}})
    assert parts[0].text.startswith(
        '# Stock\nThe "floor" is 9.\n\n```python\n# no heading\nplot()\n```\n\n'
        "```output\ndone\n```\n\n```output\nKeyError: 'sku'\n```\n\n"
    )
    assert ({span.locator for span in parts[0].spans}, left_out(parts)) == ({"Stock"}, ["1 picture", "1 long output"])


def test_a_chatgpt_export_gives_the_branch_that_was_kept(tmp_path):
    def node(parent, role, text):
        content = {"content_type": "text", "parts": [text]}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content, "create_time": 1.7e9 + 0.5}}

    mapping = {
        "root": {"parent": None, "message": None},
        "system": node("root", "system", "Be brief."),
        "ask": node("system", "user", "Which día?"),
        "kept": node("ask", "assistant", "Tuesday.\ue200cite\ue202turn0search1\ue201"),
        "other": node("ask", "assistant", "Monday."),
    }
    parts = read(
        tmp_path, "conversations.json", [{"title": "Day", "mapping": mapping, "current_node": "kept", "id": "c"}]
    )
    assert (said(parts), left_out(parts)) == (
        [("user", "Which día?"), ("chatgpt", "Tuesday.")],
        ["1 discarded message"],
    )
    assert (parts[0].thread, parts[0].title, parts[0].time.year) == ("s/c", "Day", 2023)


def test_a_claude_export(tmp_path):
    attached = [{"file_name": "plan.txt", "extracted_content": "Ship in May."}]
    blocks = [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "In May."}]
    messages = [
        {"sender": "human", "text": "When?", "attachments": attached, "created_at": "2025-03-01T09:00:00Z"},
        {"sender": "assistant", "text": "Hmm. In May.", "content": blocks},
    ]
    parts = read(tmp_path, "conversations.json", [{"uuid": "c", "name": "Plan", "chat_messages": messages}])
    assert said(parts) == [("user", "When?\nAttached: plan.txt\nShip in May."), ("claude", "In May.")]
    assert left_out(parts) == ["1 block of reasoning"]


@pytest.mark.parametrize(
    ("name", "head", "cue"),
    [
        ("teams.vtt", "WEBVTT\n\n", "id/{n}-0\n00:00:0{n}.000 --> 00:00:0{n}.900\n<v {who}>{text}</v>\n\n"),
        ("zoom.txt", "WEBVTT\n\n", "{n}\n00:00:0{n}.000 --> 00:00:0{n}.900\n{who}: {text}\n\n"),
        ("meet.srt", "", "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{who}: {text}\n\n"),
    ],
)
def test_captions_become_turns(tmp_path, name, head, cue):
    spoken = [("Roe, Ann", "We ship when"), ("Roe, Ann", "R&amp;D says: go."), ("Bo", "Good.")]
    parts = read(tmp_path, name, head + "".join(cue.format(n=n, who=w, text=t) for n, (w, t) in enumerate(spoken, 1)))
    assert said(parts) == [("Roe, Ann", "We ship when R&D says: go."), ("Bo", "Good.")]
    assert (parts[1].key, parts[1].thread) == (f"s/{name}#00:00:03", f"s/{name}")


def test_captions_without_speakers_are_one_document(tmp_path):
    text = "WEBVTT\n\n00:01.000 --> 00:02.000\nfirst we\n\n00:02.000 --> 00:03.000\nfirst we\n<c>mix it</c>\n"
    assert lines_of(read(tmp_path, "a.vtt", text)) == ["first we mix it"]


@pytest.mark.parametrize("name", ["page.mhtml", "page.doc"])
def test_a_saved_page_is_no_mail(tmp_path, name):
    body = "--b\nContent-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: quoted-printable \n\n"
    body += (
        "<p>Z=C3=BCrich <i class=3Dx>9</i> 8\n--b\nContent-Type: text/css\n\n.x{text-decoration:line-through}\n--b--"
    )
    [page] = read(tmp_path, name, mail(body, MIME_Version="1.0", Content_Type="multipart/related; boundary=b"))
    assert (page.kind, page.key, page.text.strip()) == ("doc", f"s/{name}", "Zürich ~~9~~ 8")


def test_base64_is_left_out_of_every_format_and_counted(store, tmp_path):
    wrapped = base64.encodebytes(PICTURE).decode()
    files = {
        "a.md": f"# Top\n![x](data:image/png;base64,{ENCODED})\n# End\nafter",
        "b.py": f'LOGO = """\n{wrapped}"""\ndef after(): pass\n',
        "c.csv": f"name,logo\nafter,{ENCODED}\n",
        "d.eml": mail(f"See:\n{wrapped}\nafter"),
    }
    report = store.ingest(put(tmp_path / "in", files))
    assert [reason for _, reason in report.skipped] == ["1 block of base64: encoded data is left out"] * 4
    for record in store.list_records().records:
        assert (len(record.text) < 120, "[base64]" in record.text, "after" in record.text) == (True, True, True)
    assert store.get("in/b.py").text.count("\n") == files["b.py"].count("\n")


def test_a_signed_mail_is_read_and_an_encrypted_one_is_reported(store, tmp_path):
    def openssl(command):
        return subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True).stdout

    put(tmp_path, {"body": "Content-Type: text/plain; charset=utf-8\n\nOur bid is 91 €."})
    openssl("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -keyout key -out cert")
    signed = openssl("cms -sign -nodetach -in body -signer cert -inkey key")
    sealed = openssl("cms -encrypt -aes128 -in body cert")
    files = {"a.eml": b"Message-ID: <a@x>\n" + signed, "b.eml": b"Message-ID: <b@x>\n" + sealed}
    files["c.eml"] = b"Message-ID: <c@x>\n" + signed.replace(b"Encoding: base64", b"Encoding: base64 ")
    report = store.ingest(put(tmp_path / "in", files))
    assert store.get("in/a@x").text == "Our bid is 91 €."
    assert store.get("in/c@x").text == "Our bid is 91 €."
    assert ["encrypted" in reason for _, reason in report.failed] == [True]


def test_a_wiki_s_export_keeps_the_links_between_its_pages(store, tmp_path):
    def linked(key):
        return keys(store.why(key).records[1:])

    page_id = "0123456789abcdef" * 2
    inner = {
        f"Ops {page_id}.md": f"# Ops\nBefore a failover, follow [the checklist](Ops/Drill%20%28EU%29%20{page_id}.md).",
        f"Ops/Drill (EU) {page_id}.md": "# Drill\nDrain the queue, then promote the replica.",
        "space/Home_1.html": '<a href="Rota_2.html#top">who</a><a href="https://example.org/a.html">out</a>',
        "space/Rota_2.html": "Ann",
        "../.env": "KEY=1",
        "__MACOSX/._a.md": "x",
        "broken.pdf": "%PDF-1.4",
    }
    folder = put(tmp_path / "in", {"export.zip": archive({"Part-1.zip": archive(inner)})})
    report = store.ingest(folder)
    base = "in/export.zip/Part-1.zip"
    assert (report.added, len(report.skipped)) == (4, 2)
    assert [reason.partition(":")[0] for _, reason in report.failed] == ["Part-1.zip, broken.pdf"]
    assert store.get(f"{base}/Ops {page_id}.md").title == "Ops.md"
    assert linked(f"{base}/Ops {page_id}.md") == [f"{base}/Ops/Drill (EU) {page_id}.md"]
    assert linked(f"{base}/space/Home_1.html") == [f"{base}/space/Rota_2.html"]

    assert store.ingest(folder, exclude=["*.pdf", "Home*"]).removed == 1
    put(folder, {"export.zip": archive({"Part-1.zip": archive({"space/Rota_2.html": "Ann"})})})
    assert counts(store.ingest(folder)) == (0, 0, 1, 2)


def test_the_limits_hold_for_archives_within_archives(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 25_000)
    inner = archive({"a.txt": "x" * 10_000})
    with pytest.raises(Unreadable, match="unpacks to"):
        read(tmp_path, "a.zip", archive({f"{number}.zip": inner for number in range(3)}))
    with pytest.raises(Unreadable, match="unpacks to"):
        read(tmp_path, "a.jsonl.zst", zstandard.compress(b"{}\n" * 10_000))
    for _ in range(limits.MAX_NESTING):
        inner = archive({"a.zip": inner})
    assert ["nested more than" in part.reason for part in read(tmp_path, "a.zip", inner)] == [True]


def claude_line(**fields):
    return json.dumps({"parentUuid": None, "isSidechain": False, "sessionId": "s1", **fields}) + "\n"


def queued(prompt, **fields):
    return claude_line(type="attachment", attachment={"type": "queued_command", "prompt": prompt, **fields})


def test_what_was_typed_during_a_turn_is_kept(tmp_path):
    text = queued("Skip the tests.", commandMode="prompt") + queued([{"type": "text", "text": "And lint."}])
    text += queued("Job done.", commandMode="task-notification") + claude_line(
        type="attachment", attachment={"type": "x"}
    )
    assert said(read(tmp_path, "a.jsonl", text)) == [
        ("user", "Skip the tests."),
        ("user", "And lint."),
        ("subagent", "Job done."),
    ]


@pytest.mark.every_backend
def test_a_transcript_that_is_compressed_or_deleted_keeps_its_turns(store, tmp_path):
    text = queued("Use port 8443.") + queued("Never on Fridays.")
    folder = put(tmp_path / "in", {"a.jsonl": text + queued("Oops."), "b.md": "A note."})
    store.ingest(folder)
    assert store.ingest(put(folder, {"a.jsonl": text})).removed == 1

    (folder / "a.jsonl").unlink()
    assert counts(store.ingest(put(folder, {"a.jsonl.zst": zstandard.compress(text.encode())}))) == (0, 0, 3, 0)
    cut_off = store.ingest(put(folder, {"a.jsonl.zst": zstandard.compress(text.encode())[:-9]}))
    assert (cut_off.removed, len(cut_off.failed)) == (0, 1)

    (folder / "a.jsonl.zst").unlink()
    (folder / "b.md").unlink()
    assert store.ingest(folder).removed == 1
    assert store.ingest(folder, readers=["ann"]).removed == 0
    assert (len(store.acting_as("ann").list_records().records), store.acting_as("bo").list_records().records) == (2, [])


def test_a_better_reader_reads_unchanged_files_again(store, tmp_path, monkeypatch):
    folder = put(tmp_path / "in", {"a.txt": "quiet", "b.txt": "LOUD", "c.txt": "Zoë".upper().encode("cp850")})
    store.ingest(folder, encoding="cp850")
    *others, text = registry.all_readers()

    def shout(file):
        return [replace(draft, text=draft.text.upper()) for draft in text.read(file)]

    monkeypatch.setattr(registry, "all_readers", lambda: (*others, replace(text, read=shout, version=2)))
    assert counts(store.ingest(folder)) == (0, 1, 2, 0)
    assert keys(record for record in store.list_records().records if record.version == 2) == ["in/a.txt"]


def test_a_shared_slack_message_keeps_its_author(tmp_path):
    shared = {
        "is_share": True,
        "author_name": "Bo",
        "channel_name": "ops",
        "text": "I did it\nby hand",
        "ts": "1700000000.1",
    }
    message = {
        "type": "message",
        "user": "U1",
        "text": "~nine~ ten, `~x~`",
        "ts": "1700000100.000100",
        "attachments": [shared],
    }
    files = {"channels.json": '[{"id": "C1", "name": "all"}]', "all/2023-11-14.json": json.dumps([message])}
    assert lines_of(read(tmp_path, "a.zip", archive(files))) == [
        "~~nine~~ ten, `~x~`",
        "[shared message by Bo in #ops on 2023-11-14]",
        "> I did it",
        "> by hand",
    ]
