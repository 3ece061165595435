"""What fits in a pack, and how it reads. The packer is handed values, and touches no clock, disk or network.

- `pack`: the public results: `Pack`, `Item`, `Block` and `Candidate`.
- `pieces`: the values that pass between the packer's steps.
- `notices`: what a pack says about itself and about its items.
- `pins`: the pinned section, whole or as a page.
- `newest_pins`: the pinned section that keeps the newest pins, and cuts long ones.
- `fill`: which recalled pieces get the rest of the budget.
- `repeats`: when a piece only repeats what the pack holds.
- `order`: the order in which the recalled pieces are read.
- `assemble`: the frame of a pack, and the whole pack.
- `render`: the text of headings, labels and items.
- `escaping`: keeps stored text and names from passing for the pack's own words.
- `prompt_cache`: a pack as a provider's message content, with cache breakpoints.
"""
