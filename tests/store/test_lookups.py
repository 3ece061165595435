"""`get`, `history` and `why` take what a pack shows, and `get` reads a part of a record."""

import pytest

from pinpack import Forbidden, InvalidInput, NotFound
from pinpack.core.links import CHANGES, IS, definition_link
from pinpack.core.records import Draft, Link
from pinpack.ingest.prepare.chunking import chunk_draft
from tests.support.builders import commit, keys, put

PAY = """\
LIMIT = 3


class Card:
    def charge(self):
        return "card"

    def expiry(self):
        return 12


class Bank:
    def charge(self):
        return "bank"


# Gives money back.
@overload
def refund(amount: int): ...


UNRELATED = 1


def refund(amount):
    return -amount
"""
GUIDE = "# Guide\n\nHello.\n\n## Retries\n\nThree.\n\n### Delays\n\nA second.\n\n## 2.1.0 (May)\n\nFaster.\n"


@pytest.fixture
def shop(store, tmp_path):
    """Ingests a repository, and gives the hash of its commit."""
    files = {
        "src/pay.py": PAY,
        "README.md": GUIDE,
        "docs/README.md": "Docs.",
        "a/util.py": "a = 1",
        "b/util.py": "b = 1",
    }
    files["docs/ops.md"] = "---\ntitle: Running (it) well\n---\nRestart nightly.\n"
    head = commit(tmp_path / "shop", files, "Open the shop")
    store.ingest(tmp_path / "shop")
    return head


@pytest.mark.every_backend
def test_a_record_is_found_by_what_a_pack_shows_of_it(store, shop):
    names = {
        "shop/src/pay.py": ["src/pay.py", "pay.py", "./src/pay.py", "/home/ann/shop/src/pay.py", "shop · src/pay.py"],
        "shop/README.md": ["README.md"],
        "shop/docs/ops.md": ["Running (it) well (docs/ops.md)"],
        f"shop@{shop}": [shop, shop[:7], shop[:9].upper(), f"commit {shop[:7]}", f"shop@{shop[:5]}"],
    }
    for key, aliases in names.items():
        for name in aliases:
            assert store.get(name).key == store.history(name)[0].key == store.why(name).key == key
    for name in ("ay.py", "tests/pay.py", shop[:7] + "0" * 9, shop[:4], "other · src/pay.py", "/", "%"):
        with pytest.raises(NotFound):
            store.get(name)
    with pytest.raises(InvalidInput, match=r"shop/a/util\.py, shop/b/util\.py"):
        store.get("util.py")
    assert store.get("pay.py", lines="4-5").lines == ((4, 5),)

    store.write("A note.", key="pay.py")
    assert store.get("pay.py").text == "A note."
    with pytest.raises(NotFound):
        store.settle("src/pay.py", 1)


def test_what_is_unreadable_or_removed_makes_no_ambiguity(store, tmp_path):
    store.ingest(put(tmp_path / "open", {"a/plan.txt": "Open.", "b/plan.txt": "Old."}))
    store.ingest(put(tmp_path / "closed", {"plan.txt": "Closed.", "pay.txt": "Closed."}), readers=["hr"])
    store.write("Closed.", key="plan.txt", readers=["hr"])
    ann = store.acting_as("ann")
    with pytest.raises(InvalidInput, match=r"any of open/a/plan\.txt, open/b/plan\.txt\. Give"):
        ann.get("plan.txt")
    (tmp_path / "open/b/plan.txt").unlink()
    store.ingest(tmp_path / "open")
    assert ann.get("plan.txt").text == "Open."
    assert ann.history("b/plan.txt")[0].text == "Old."
    for call in (ann.get, ann.history, ann.why):
        with pytest.raises(NotFound, match=r"no record with the key 'pay\.txt'"):
            call("pay.txt")


@pytest.mark.every_backend
def test_a_citation_gives_the_cited_version_to_the_packs_caller_while_it_may_read_it(store):
    ann = store.acting_as("ann")
    store.write("The port is 80.", key="port")
    first = ann.pack(min_seq=1)
    store.write("The port is 443.", key="port")
    store.write("Not a citation.", key="1")
    second = ann.pack(after=first.id)

    for name in (1, "1", "[1]"):
        record = ann.get(name, pack=second.id)
        assert (record.text, record.status) == ("The port is 80.", "replaced")
    assert ann.get(2, pack=second.id).text == "The port is 443."
    assert len(ann.history(1, pack=first.id)) == 2
    assert ann.why("[1]", pack=first.id).key == "port"
    assert ann.get("1").text == "Not a citation."
    with pytest.raises(InvalidInput, match=r"end at \[1\]"):
        ann.get(2, pack=first.id)
    with pytest.raises(NotFound, match="pack's id"):
        ann.get("[2]")
    with pytest.raises(NotFound, match="not in the log"):
        ann.get(1, pack="unknown")
    with pytest.raises(Forbidden):
        store.acting_as("bob").get(1, pack=first.id)
    store.write("The port is secret.", key="port", readers=["ops"])
    with pytest.raises(NotFound, match="no longer"):
        ann.get(1, pack=first.id)


def test_lines_have_the_numbers_that_a_pack_shows(store, shop):
    (item,) = [item for item in store.pack("class Bank", kinds="code").items if '"bank"' in item.text]
    assert store.get(item.key, lines=item.locator.rpartition(", ")[2]).text.strip() == item.text.strip()
    assert store.get("pay.py", lines=1).text == "LIMIT = 3\n"
    assert store.get("pay.py", lines="25-99").lines == store.get("pay.py", lines="25-").lines == ((25, 26),)
    assert store.get("README.md", lines="3").text == "Hello.\n"
    for lines in ("0", "5-4", "27", "five", True, 1.5, "9" * 5000):
        with pytest.raises(InvalidInput, match="line"):
            store.get("pay.py", lines=lines)
    with pytest.raises(InvalidInput, match="one of them"):
        store.get("pay.py", lines=1, symbol="Card")


def test_a_symbol_comes_whole_with_its_members_and_overloads(store, shop):
    expected = {
        "LIMIT": ("LIMIT", ((1, 1),)),
        "Card": ("Card", ((4, 9),)),
        "expiry": ("Card.expiry", ((8, 9),)),
        "Bank::charge()": ("Bank.charge", ((13, 14),)),
        "refund": ("refund", ((17, 19), (25, 26))),
    }
    for name, place in expected.items():
        record = store.get("pay.py", symbol=name)
        assert (record.symbol, record.lines) == place
    assert "UNRELATED" not in store.get("pay.py", symbol="refund").text
    assert store.get("README.md", symbol="retries").text == "## Retries\n\nThree.\n\n### Delays\n\nA second.\n"
    assert store.get("README.md", symbol="Retries > Delays").lines == ((9, 11),)
    assert store.get("README.md", symbol="Guide > 2.1.0").text.endswith("Faster.\n")
    with pytest.raises(InvalidInput, match=r"Card\.charge, Bank\.charge"):
        store.get("pay.py", symbol="charge")
    for name in ("expiri", "Bank.expiry"):
        with pytest.raises(NotFound, match=r"Near it: Card\.expiry"):
            store.get("pay.py", symbol=name)


@pytest.mark.parametrize(
    ("name", "text", "symbol", "lines"),
    [
        (
            "a.ex",
            'defmodule A.B do\n  @doc "Ok."\n  def ok?(x) do\n    x\n  end\n\n  def b, do: 1\nend\n',
            "A.B.ok?",
            (2, 5),
        ),
        ("a.go", "package a\n\nfunc (c *Cat) Say() {\n}\n\nfunc (d Dog) Say() {\n\tbark()\n}\n", "Dog.Say", (6, 8)),
        (
            "a.hs",
            "-- | Counts.\nsize :: [a] -> Int\nsize [] = 0\nsize (_:r) = 1 + size r\n\nother = 1\n",
            "size",
            (1, 4),
        ),
        ("A.java", "class A {\n  A() {\n  }\n\n  int size() {\n    return 1;\n  }\n}\n", "size", (5, 7)),
    ],
)
def test_symbols_are_found_in_other_languages(store, tmp_path, name, text, symbol, lines):
    store.ingest(put(tmp_path / "code", {name: text}))
    assert store.get(name, symbol=symbol).lines == (lines,)


def test_why_of_a_symbol_has_only_its_commits_and_what_they_link_to(store, tmp_path):
    store.ingest(put(tmp_path / "shop", {"pay.py": PAY}))
    store.write("Cards expire too early.", key="PAY-7")
    commits = [
        ("a", "expiry", "Mend the expiry, for PAY-7", None),
        ("b", "refund", "Add refunds", None),
        ("c", "expiry", "Closed", ("ops",)),
        ("d", "void", "Remove void", None),
    ]
    for digit, name, text, readers in commits:
        links = (
            Link(IS, f"commit:{digit * 40}"),
            Link(CHANGES, "file:shop/pay.py"),
            Link(CHANGES, definition_link("shop/pay.py", name)),
        )
        draft = Draft(text, key=f"shop@{digit}", kind="commit", source="shop", readers=readers, links=links)
        store._append([chunk_draft(draft)])

    ann = store.acting_as("ann")
    lineage = ann.why("pay.py", symbol="expiry")
    assert (lineage.symbol, keys(lineage.records)) == ("Card.expiry", ["shop/pay.py", "shop@a", "PAY-7"])
    assert keys(ann.why("pay.py", symbol="Card").records) == keys(lineage.records)
    assert keys(ann.why("pay.py", symbol="void").records) == ["shop/pay.py", "shop@d"]
    assert ann.why("pay.py", symbol="Bank").edges == []
    assert set(keys(ann.why("pay.py").records)) == {"shop/pay.py", "shop@a", "shop@b", "shop@d", "PAY-7"}
    with pytest.raises(NotFound, match="no symbol"):
        ann.why("pay.py", symbol="nothing")
