"""Other packages' readers, and the child process that contains their failures."""

import json
import textwrap

from tests.support.builders import folder_of, put, python


def test_another_package_adds_a_reader_whose_crash_or_hang_fails_one_file(store, tmp_path):
    plugin = """
        import os, time
        from pinpack.ingest import Reader

        def read(file):
            text = file.text()
            if text == "crash":
                os.abort()
            if text == "hang":
                time.sleep(600)
            if text == "greed":
                bytearray(10**10)
            yield file.draft(text.upper(), "doc")

        READER = Reader("shout", lambda file: file.suffix == ".shout", read)
    """
    site = put(
        tmp_path / "site",
        {
            "shout.py": textwrap.dedent(plugin),
            "shout-1.dist-info/METADATA": "Name: shout\nVersion: 1\n",
            "shout-1.dist-info/entry_points.txt": "[pinpack.readers]\nshout = shout:READER\nbroken = shout:NOTHING\n",
        },
    )
    docs = put(tmp_path / "docs", {f"{n}.shout": text for n, text in enumerate(["crash", "greed", "fine", "hang"])})
    script = """
        import json, sys, pinpack
        from pinpack.ingest.formats import limits
        sys.path.append(sys.argv[3])
        def hurry(done, total):
            limits.PARSE_SECONDS = 0.5 if done == total - len("hang") else 60
        print(json.dumps(pinpack.open(sys.argv[1]).ingest(sys.argv[2], progress=hurry).failed))
    """
    with python(script, folder_of(store), docs, site) as process:
        crash, greed, hang = (reason for _, reason in json.loads(process.stdout.read()))
    assert ("crashed" in crash, "memory" in greed, "still at work" in hang) == (True, True, True)
    assert store.get("docs/2.shout").text == "FINE"
