"""Searching a Qdrant server without a catalog of the whole store. docs/qdrant.md describes the design.

What is derived from the ledger, once for all replicas:

- `gates`: the condition under which a caller sees a chunk, as a value that many chunks share.
- `tags`: the names under which a record is looked up.
- `derivation`: the postings and the tallies of some records at one moment.
- `publisher`: keeps those tables, and the points' payload, close behind the ledger.

What one query does:

- `partial_catalog`: a catalog of just the records that have been asked for.
- `census`: the gates that the caller passes, the counts behind them, and the filters for Qdrant.
- `loader`: finds the records that ranking asks for.
- `partial_view`: a view of those records, which answers as one of the whole store would.
- `recall`: runs ranking on such views until it asks for nothing more.
"""
