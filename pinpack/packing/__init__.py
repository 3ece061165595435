"""One pack or search, from the request to the result. This package reads the ledger, and hands values to the packer.

- `pipeline`: the stages of a pack, from top to bottom. Start here.
- `request`: the arguments of a pack, checked.
- `follow_ups`: what a chain of packs has shown, and what has become of it.
- `conversations`: the pack that a named conversation's next one follows.
- `snapshots`: the snapshot at which a pack is made or replayed.
- `candidates`: the hits that retrieval finds.
- `pieces`: the pins, the standing records and the fill, read with access checked.
- `pins`: all the pins, the oldest page of them, or the newest.
- `unsearched`: what is recalled without a search: a file's reasons, or the newest records that pass the filters.
- `offers`: the order in which the hits' text is offered to the fill.
- `passages`: the definition, section or mail around a hit.
- `record_text`: the text of a record around its hits, from which passages are taken.
- `definitions`: the passage around a hit in code.
- `sections`: the passage around a hit in a document.
- `outlines`: a passage at growing sizes, from its best lines to all of it.
- `gaps`: the text of an outline, with a mark for each gap.
- `fitting`: a budget with a margin, or one that the caller's own function counts.
- `explain`: what became of each candidate.
- `log`: a pack's entry in the audit log, and its charge against the limits.
- `replays`: a pack's entry by its id, and the request that makes it again.
- `why_not`: why a logged pack lacks a record.
- `search`: a search, which lists hits without a budget.
"""
