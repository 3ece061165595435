"""Why a logged pack lacks a record.

- `answer`: finds the version that is meant, and puts the answer together. Start here.
- `causes`: the answer's types, and the case that is examined.
- `barriers`: what keeps a record out of a pack, however well it matches.
- `competition`: how a record fared against the others, when nothing barred it.
"""
