"""Which chunks one caller may recall at one snapshot, worked out on arrays in memory.

- `columns`: arrays that grow, and the numbering of strings.
- `catalog`: the ledger's numbers as arrays, which grow with each write.
- `readable`: which records a caller may read, and their weights under the rules.
- `current`: which of those are in force at a given moment.
- `key_matches`: which records the patterns of a filter match.
- `point_filter`: the request's filters, and a set of points as a filter for Qdrant.
- `bursts`: the visible records in reading order, and the stretches of conversation that they form.
- `files`: the records that are files, by role and name.
- `repositories`: the visible files and commits that are ranked as code.
- `view`: all of this for one caller, snapshot and set of filters.
"""
