"""From a query to ranked hits, among the records that the caller may read.

- `query`: what is asked of retrieval, and what it answers.
- `weights`: the fitted weights and the other constants of ranking, as a `RankingConfig` that each query carries.
- `retriever`: answers queries, in the one process that holds the index.
- `synced_index`: keeps the catalog and the index in step with the ledger, under one lock.
- `turns`: that lock. When a server is silent, all the calls that wait for the lock fail together.
- `rebuilder`: builds a new index beside the one in use, and swaps the two.
- `errors`: the two exceptions that steer retrieval and never reach a user.
- `text`: terms, names and dates in queries and chunks.
- `visibility`: which chunks a caller may recall.
- `ranking`: the searches for a query, and the scores of what they find.
- `index`: the two Qdrant indexes, and the work of filling them.
- `cluster`: searching a Qdrant server without a catalog of the whole store.
- `embedders`: the models that turn text into vectors.
- `ipc`: how the other processes of a store reach the one that holds the index.
"""
