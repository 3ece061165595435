"""What ingest remembers between runs, and how the records follow the files that they came from.

`pinpack.ingest` reads files and makes drafts. This package decides what each draft changes in the ledger, and
which keys to retire. One rule covers a deleted file, a mail that was removed or moved, and rewritten history:
a key is retired when no file contains it any more. Only the turns of a coding agent outlast a deleted transcript.

The words of this package:

- A **root**, or **place**, is a path that was given to ingest, with the source and readers that it was given (`Place`).
- A **file** is one thing that ingest reads under a root, such as a document or a mailbox. A file contains any
  number of keys, and one key may be in several files. A `Holding` says that one file contains one key.
- A **mirror** is a record that copies an item kept elsewhere, such as a page or a mail. A file gives one version of
  such a key, and that version replaces the stored one whenever the two differ.
- A **log** is a file whose lines are writes. It may give many versions of one key, which compete by the usual
  rules, so each line is tracked by its fingerprint.
- A **pass** is one read through one file. Each key that a pass meets is noted with the id of the pass. After a
  complete pass, the keys that still have an older id are missing from the file.
- A **tombstone** is the hash of an ingested version that compaction dropped. Without it, the next ingest would take
  the unchanged file for news and store the version again.

An ingest makes three calls: `swap_places` saves its roots, `apply` stores each batch of drafts, and `release` retires
the missing keys. Retiring comes last, so that a key which only moved to another file is never retired on the way.

- `protocol`: the calls of an ingest (`SyncState`), and the values that they take and return.
- `state`: those calls on a ledger. Start reading here.
- `dry_run`: the same calls, with every change undone.
- `roots`: the table of roots, and the readers that a path gets from them.
- `file_keys`: the tables of files, and of the keys that each file contains.
- `mirrors`: stores a mirror, and chooses between copies of it that differ.
- `late_links`: gives an unchanged record the links to definitions that it lacks.
- `event_logs`: stores a line of a log, and settles a key again when lines are deleted or edited.
- `duplicate_message_ids`: gives different mails with one Message-ID different keys.
- `retire`: retires the keys that are missing from their files, and restricts those that were not read again.
- `tombstones`: remembers what compaction dropped.
- `failures`: remembers what the latest ingest of each root could not read.
- `permissions`: gives stored records the readers that their source now names.
- `source_states`: how each source of pinpack.toml is, and where its last run stopped.
"""
