"""The search index. It holds only what can be derived from the ledger, so it can always be rebuilt.

- `protocol`: `Index`, which both indexes implement, and the values that it takes.
- `edge`: the index on Qdrant Edge, inside this process.
- `edge_files`: that index's folder, with its checkpoint, its seal against damage, and the check for free space.
- `term_points`: the points that have each term, from which that index counts IDF.
- `server`: the index on a Qdrant server, which replicas may share.
- `server_collections`: its place there, which is a collection or a tenant's part of one.
- `server_connection`: the settings, retries and errors of the connection to that server.
- `server_filters`: the payload of a point there, and the filters on it.
- `follower`: copies the ledger's points and vectors into an index, and checks the copy.
- `lookout`: says when a background thread should next look at the ledger.
- `worker`: the background thread, which embeds new points and has the index maintained and flushed.
"""
