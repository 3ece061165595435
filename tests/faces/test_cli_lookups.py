"""The command line filters by path, and follows what a pack shows."""

from tests.support.builders import put
from tests.support.verbs import verbs_in


def test_a_citation_of_a_filtered_pack_is_read_by_its_lines(tmp_path):
    run = verbs_in(tmp_path)
    files = {"src/pay.py": "RATE = 2\n\n\ndef charge(card):\n    return card\n", "tests/t.py": "charge(1)\n"}
    run("ingest", put(tmp_path / "shop", files), "--no-wait")
    pack = run("pack", "charge", "--key", "*.py", "--exclude-key", "tests", "--exclude-kind", "doc", "--show-id")
    assert "tests/t.py" not in pack.stdout
    part = run("get", "1", "--pack", pack.stderr.split()[-1], "--symbol", "charge")
    assert part.stdout == "def charge(card):\n    return card\n"
    assert part.stderr == "shop/src/pay.py · version 1 (current) · charge · lines 4-5\n"
    assert run("get", "pay.py", "--lines", 1).stdout == "RATE = 2\n"
    assert "charge in shop/src/pay.py" in run("why", "pay.py", "--symbol", "charge").stdout
    assert run("search", "charge", "--exclude-source", "shop").stdout == ""
