"""Measuring Pinpack: how much evidence its packs hold, how fast it is, and whether it keeps its promises.

- `loading`: reads a path into sets of labelled questions.
- `datasets`: the types of those sets, and one reader for each published layout.
- `history`: questions that a git repository's own log labels.
- `stores`: builds or opens the stores that the questions are about.
- `labels`: finds in a store the records that questions name.
- `systems`: the form of an answer, and Pinpack as a system that gives one.
- `baselines`: the four systems that Pinpack is compared with.
- `run`: asks every system every question.
- `judge`: the measures of one answer.
- `metrics`: ranking measures, what a pack's text holds, and confidence intervals.
- `report`: a run's results as JSON, tables and a plot, and the comparison of two runs.
- `disk_cache`: the stores and vectors that are kept between runs.
- `tuning`: fits ranking's weights.
- `prompt_cache`: what packs cost under a simulated prompt cache.
- `bench`: speed, beside that of Pinpack's peers.
- `coordination`: the promises, while many processes share a store and are killed.
- `handoff`: whether agents keep up with each other over MCP, and at what cost.
- `big_mailbox`: peak memory while a large mailbox is ingested.
"""
