"""The two ways in which records leave the ledger. Everything else only appends.

- `erase`: deletes the records that a caller asks to forget, with all that was derived from them.
- `compact`: deletes the versions that the rules no longer keep.
- `delete`: the step that both share, which deletes versions and leaves their keys in order.
- `retirement`: retiring a key, which keeps its history.
"""
