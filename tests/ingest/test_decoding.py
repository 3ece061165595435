"""Bytes to text, and the `encoding` option."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinpack
from pinpack.ingest.formats.decoding import decode, normalise
from tests.support.builders import mail, put


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["Le café est très bon.\nÀ bientôt !\n", "a" * 4096 + " é\n"])
def test_a_text_is_the_same_however_it_was_saved(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(text=st.text(st.characters(exclude_categories=["Cs", "Cc"])))
def test_unicode_always_comes_out_right(text, encoding):
    assert decode(text.encode(encoding)) == normalise(text)


def test_a_declared_charset_counts_unless_it_is_unknown_or_does_not_fit():
    assert decode("мир".encode("koi8-r"), "koi8-r") == "мир"
    assert decode("café".encode(), "unknown-8bit") == "café"
    assert decode("café".encode(), "us-ascii") == "café"
    assert decode("café".encode("utf-16"), "iso-8859-1") == "café"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "мир"),
        ("a.md", "# Peace\nмир"),
        ("a.csv", "word,count\nмир,1\n"),
        ("a.jsonl", '{"text": "мир"}\n'),
        ("a.eml", mail("мир")),
    ],
)
def test_a_given_encoding_reaches_the_format(store, tmp_path, name, content):
    store.ingest(put(tmp_path / "in", {name: content.encode("cp855")}), encoding="cp855")
    [record] = store.records()
    assert "мир" in record.text


def test_a_byte_order_mark_and_a_declared_charset_win_over_a_given_encoding(store, tmp_path):
    letter = mail("café", Content_Type="text/plain; charset=utf-8")
    store.ingest(put(tmp_path / "in", {"a.txt": "café".encode("utf-16"), "b.eml": letter}), encoding="cp855")
    assert [record.text for record in store.records()] == ["café", "café"]


def test_giving_or_changing_the_encoding_reads_a_file_again_and_leaving_it_out_does_not(store, tmp_path, monkeypatch):
    monkeypatch.setattr("pinpack.ingest.sources.folders._has_just_changed", lambda status: False)
    folder = put(tmp_path / "in", {"a.txt": b"caf\xe9"})
    store.ingest(folder)
    for encoding, text in [("cp1251", "cafй"), ("cp1253", "cafι"), (None, "cafι")]:
        store.ingest(folder, encoding=encoding)
        assert store.get("in/a.txt").text == text


def test_a_file_that_does_not_fit_the_given_encoding_fails(store, tmp_path):
    [(_, reason)] = store.ingest(put(tmp_path / "in", {"a.txt": b"caf\xe9 noir"}), encoding="utf-8").failed
    assert "not in the encoding utf-8" in reason


@pytest.mark.parametrize("name", ["klingon", "base64", ""])
def test_an_unknown_encoding_is_refused(store, tmp_path, name):
    with pytest.raises(pinpack.InvalidInput, match="not a known text encoding"):
        store.ingest(tmp_path, encoding=name)
