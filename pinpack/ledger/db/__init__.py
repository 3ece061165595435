"""The SQL databases under the ledger. Nothing here imports the rest of `pinpack.ledger`.

- `export`: the format of an export, and importing one.
- `export_file`: the paths and streams that exports are written to and read from.
- `integrity`: what must hold in any ledger, for `doctor`.
- `migrations`: the schemas of the ledger and of the audit log, with the meaning of each column.
- `postgres`: the database as a schema in PostgreSQL.
- `postgres_connections`: a pool of connections that never wait forever.
- `postgres_scrub`: removing deleted rows from PostgreSQL's files, and checking that they are gone.
- `postgres_sessions`: what the server's sessions are doing, and ending one.
- `postgres_waits`: telling a slow answer from one that will never come.
- `protocol`: what the ledger needs of a database.
- `sqlite`: the database as one SQLite file.
- `sqlite_errors`: what an error of SQLite means, and which versions will do.
- `sqlite_gaps`: zeroing the unused parts of a SQLite file's pages, where deleted rows leave copies.
- `sqlite_pool`: SQLite's connections, and closing them before a fork.
"""
