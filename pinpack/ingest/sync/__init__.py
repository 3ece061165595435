"""One ingest, from the paths that it is given to its report.

- `options`: checks the arguments.
- `run`: the loop that lists each source, reads what has changed, and retires what is gone.
- `naming`: gives each path its source, its readers and its key.
- `writer`: prepares what an item holds, and sends it to the ledger in batches.
- `report`: what an ingest did.
- `watch`: tells when another ingest is due.
- `stamps`: tells whether an item has changed since it was read.

For the sources that pinpack.toml names:

- `configuration`: reads and checks the file.
- `toml_file`: names each mistake in it by its line.
- `starter`: the file that `pinpack init` writes.
- `people`: the callers whom an address or an id stands for.
- `sources`: one run of a source, with its bookmark and its health.
- `schedule`: runs each source at its interval.
"""
