"""What the ledger remembers of the keys in each file."""

from contextlib import closing

import pytest

from pinpack.ledger.db.sqlite import SqliteDatabase
from pinpack.ledger.ledger import Ledger
from pinpack.ledger.sync import file_keys
from pinpack.ledger.sync.protocol import Holding

PATHS = ["/a/docs/plan.md", "/a/docs/plan.md.old", "/a/docs2/plan.md"]


@pytest.mark.parametrize(("root", "reopened"), [("/a/docs", PATHS[:2]), (PATHS[0], PATHS[:1]), ("/", PATHS)])
def test_only_the_former_keys_within_a_root_are_reopened(tmp_path, root, reopened):
    with closing(SqliteDatabase(tmp_path / "ledger.db")) as database:
        Ledger(database, "model")
        with database.write_transaction() as transaction:
            for path in PATHS:
                holding = Holding(path=path, key=path, line=file_keys.NO_LINE, reading=file_keys.FORMER)
                file_keys.note_holding(transaction, holding)
            file_keys.reopen_former_keys(transaction, root)
            missing = file_keys.take_missing(transaction, ["/"], [])
    assert [path for _, path in missing.keys_and_paths] == reopened
