"""Where ingested things come from. A source lists its items, and fetches those that have changed.

- `protocol`: the `Source` protocol, and the values that a source and the sync exchange.
- `locations`: tells a local path from a server's URL, by the URL's scheme.
- `folders`: the files under local paths.
- `git`: a repository's commits, and what git knows about its files.
- `definitions`: which definitions differ between two versions of a source file.
- `clones`: a repository that is named by its URL.
- `imap`: the mail in an IMAP mailbox.
- `github`: a repository's issues, pull requests and releases.
- `slack`: a workspace's channels.
- `drive`: a folder of Google Drive.
- `types`: the types of source, with those of other packages.
- `service`: requests to a web service.
- `oauth`: access tokens that are renewed.
- `secrets`: the tokens and passwords of one run.
- `downloads`: a service's file as a record.
"""
