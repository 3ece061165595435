"""One ingest, from the paths that it is given to its report.

- `options`: checks the arguments.
- `run`: the loop that lists each source, reads what has changed, and retires what is gone.
- `naming`: gives each path its source, its readers and its key.
- `writer`: prepares what an item holds, and sends it to the ledger in batches.
- `report`: what an ingest did.
- `watch`: tells when another ingest is due.
"""
