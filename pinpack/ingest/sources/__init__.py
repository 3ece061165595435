"""Where ingested things come from. A source lists its items, and fetches those that have changed.

- `protocol`: the `Source` protocol, and the values that a source and the sync exchange.
- `locations`: tells a local path from a server's URL, by the URL's scheme.
- `folders`: the files under local paths.
- `git`: a repository's commits, and what git knows about its files.
- `definitions`: which definitions differ between two versions of a source file.
- `imap`: the mail in an IMAP mailbox.
"""
