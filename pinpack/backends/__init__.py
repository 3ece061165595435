"""Where a store's calls are carried out: in this process, or by a server.

- `protocol`: `Backend`, which is all that a `Store` knows of either place.
- `operations`: the description of each call of a store, from which the client and the routes are made.
- `local`: `LocalBackend`, which has the ledger, the audit log and the retriever in this process.
- `admission`: the checks of role and limits that a local call passes first.
- `folder`: opens a `LocalBackend` on a folder.
- `postgres`: opens a `LocalBackend` on a `postgresql://` URL.
- `http`: `HttpBackend`, the client of `pinpack serve`.
- `json_schema`: the JSON types of each operation's request and result, for both client and server.
"""
