"""What is read from a query's wording, and from a file's path."""

import pytest

from pinpack.retrieval.text.code_query import Frame, read_code_query
from pinpack.retrieval.text.intent import Intent, intent_of, is_small_talk
from pinpack.retrieval.text.paths import Role, read_path


@pytest.mark.parametrize(
    ("question", "intent"),
    [
        ("how are requests routed", Intent.NONE),
        ("how the test client sends requests", Intent.NONE),
        ("Where is parse_header used?", Intent.CALLERS),
        ("is flush covered by a test", Intent.TESTS),
        ("How can I set a proxy?", Intent.DOCUMENTATION),
        ("What is the second lock for?", Intent.REASON),
        ("what's new in 2.4.0", Intent.RELEASE),
        ("Who last touched the parser?", Intent.HISTORY | Intent.LATEST),
        ("Which commit introduced the cache?", Intent.HISTORY | Intent.FIRST),
        ("Did anything come of the audit?", Intent.OUTCOME),
    ],
)
def test_intents(question, intent):
    assert intent_of(question) == intent


@pytest.mark.parametrize("text", ["What is my job?", "great firewall", "work", "thanks, and where is the plan"])
def test_a_question_is_no_small_talk(text):
    assert not is_small_talk(text)


@pytest.mark.parametrize(
    ("trace", "frame"),
    [
        ('File "a/x.py", line 2, in run\nFile "C:\\b\\y.py", line 9, in load', Frame("/b/y.py", 9, "load", 1)),
        ("at org.acme.Cart.add(Cart.java:42)\nat org.acme.Main.run(Main.java:3)", Frame("Cart.java", 42, "add", 1)),
        ("at async Cart.add (/app/src/cart.ts:42:7)", Frame("/app/src/cart.ts", 42, "add", 1)),
        ("lib/cart.rb:42:in `add'", Frame("lib/cart.rb", 42, "add", 1)),
        ("thread 'main' panicked at src/cart.rs:42:9:", Frame("src/cart.rs", 42, "", 1)),
    ],
)
def test_the_frame_that_raised_the_error_comes_first(trace, frame):
    assert read_code_query(trace).frames[0] == frame


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("src/cart.py", Role.SOURCE),
        ("src/contest.py", Role.SOURCE),
        ("src/latest/cart.py", Role.SOURCE),
        ("cart_test.go", Role.TEST),
        ("src/__tests__/cart.js", Role.TEST),
        ("Cart.Tests/CartTests.cs", Role.TEST),
        ("examples/cart.py", Role.EXAMPLE),
        ("third_party/zlib/inflate.c", Role.VENDORED),
        ("api/cart.pb.go", Role.VENDORED),
        (".github/workflows/ci.yml", Role.CONFIGURATION),
        ("docs/cart.md", Role.DOCUMENTATION),
        ("CHANGES.md", Role.CHANGELOG),
    ],
)
def test_roles(path, role):
    assert read_path(f"tests/{path}", is_prose=path.endswith(".md")).role == role
