"""What a store has recorded: its records, their order and versions, and who may read them. All SQL lives here.

- `append`: writing a record: permission, defaults, the conflict with the current version, and the rows.
- `counts`: the numbers that `status` reports.
- `dependencies`: which records decide whether another is readable and current.
- `extraction_state`: which records wait for extraction, and committing what was extracted.
- `generations`: noting what an erasure, a compaction or late links changed.
- `history`: what has become of the ledger since a bookmark, and whether it has lost commits.
- `index_feed`: what the index reads from the ledger, and the vectors that the ledger keeps for it.
- `ledger`: opening a ledger, its state and rules, and its transactions.
- `lineage`: walking a record's links, for `why`.
- `listing`: pages of current records, and the sources and runs in use.
- `lookup`: the key that a path or a commit's hash stands for.
- `postings`: the tables that stand in for the catalog when the index is on a server.
- `quoted_mail`: finding the quotes in a mail that repeat an earlier mail.
- `read`: reading records on behalf of a caller, with the access check.
- `readership`: who may read a record, as lists of names.
- `rights`: who may change a key, and who may narrow its readers.
- `rows`: a row of the `records` table, and its conversion to a `Record`.
- `spaces`: the list of a store's spaces, and of the space that has each API key.
- `urgent`: agents' writes that get their vectors ahead of a backlog.
- `versions`: which versions of a key are in force.
- `db`: SQLite and PostgreSQL, the schema, and exports. The modules above build on it.
- `removal`: erasing and compacting.
- `sync`: what ingest remembers of files between runs.
- `team`: API keys, limits, the quarantine and the audit log.
"""
