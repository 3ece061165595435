"""Pinpack's speed beside that of its peers, on the same data, in one run: `pinpack bench`.

- `benchmarks`: what each benchmark measures, and its target.
- `ours`: Pinpack's side of each measurement.
- `peers`: the peers' side of each measurement.
- `child`: runs one measurement in a process of its own, and times calls.
- `corpus`: the chunks, vectors and questions that every system is given.
- `generator`: a made-up workspace, for a run without data sets.
- `inputs`: files and repositories to ingest.
- `cached_stores`: the stores and tables that are built once and kept.
- `report`: figures against their targets, as data and as text.
"""
