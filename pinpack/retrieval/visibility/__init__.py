"""Which chunks one caller may recall at one snapshot, worked out on arrays in memory.

- `columns`: arrays that grow, and the numbering of strings.
- `catalog`: the ledger's numbers as arrays, which grow with each write.
- `catalog_file`: a catalog as a file, for a quick start.
- `catalog_follower`: keeps a catalog and its views in step with the ledger.
- `reading_order`: the records of each thread, by time.
- `files`: the records that are files, by role and name.
- `key_matches`: which records the patterns of a filter match.
- `metadata_matches`: which records a `where` filter matches.
- `versions`: the few records whose state a write can change.
- `readable`: which records a caller may read, and their weights under the rules.
- `current`: which of those are in force at a given moment.
- `passing`: which of those pass the request's filters.
- `point_filter`: a set of points as a filter for Qdrant.
- `repositories`: the visible files and commits that are ranked as code.
- `view`: all of this for one caller, snapshot and set of filters.
- `build`: makes a view, if it can from an earlier one.
- `view_cache`: keeps views, and shares them among callers with the same rights.
- `bursts`: the visible records around a query's hits, and the runs of conversation that they form.
"""
