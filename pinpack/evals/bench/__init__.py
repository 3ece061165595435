"""Pinpack's speed beside that of its peers, on the same data, in one run: `pinpack bench`.

- `benchmarks`: the benchmarks by name, and one run of them.
- `session`: what the benchmarks of one run share.
- `chat`: the main workload, in which a team writes to its chat and asks about it.
- `team`: what each benchmark on that workload measures, and its target.
- `turns`: Pinpack's side of those measurements.
- `solo`: what each benchmark with one caller measures, and its target.
- `ours`: Pinpack's side of those.
- `spaces`: many spaces behind one server.
- `peers`: the peers' side of each measurement.
- `child`: runs one measurement in a process of its own, and times calls.
- `corpus`: a workspace of records of all kinds, and the synthetic copies that fill a large store.
- `generator`: a made-up workspace, for a run without data sets.
- `inputs`: files and repositories to ingest.
- `cached_stores`: the stores and tables that are built once and kept.
- `report`: figures against their targets, as data and as text.
"""
