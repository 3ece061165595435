"""Where a store's calls are carried out: in this process, or by a server.

- `protocol`: `Backend`, which is all that a `Store` knows of either place.
- `operations`: the description of each call of a store, from which the client and the routes are made.
- `local`: `LocalBackend`, which has one space's ledger, audit log and retriever in this process.
- `spaces`: `SpaceBackend`, which leads a call to its space's `LocalBackend`.
- `space_pool`: opens spaces as they are called, and closes them again.
- `admission`: the checks of role and limits that a local call passes first.
- `folder`: opens a store in a folder.
- `postgres`: opens a store at a `postgresql://` URL.
- `http`: `HttpBackend`, the client of `pinpack serve`.
- `json_schema`: the JSON types of each operation's request and result, for both client and server.
"""
