"""The owner's jobs that span a whole store: its ledger, its audit log, its index and their files.

- `backup`: copying a store that is in use.
- `doctor`: checking a store, and repairing what is derived.
- `forget`: erasing records, and removing their traces from every file.
- `resident`: starts and stops the process that stays behind for short-lived commands.
- `spaces`: dropping a space, and the upkeep of those that no call is using.
- `status`: reporting what a store holds.
"""
