"""From a query and a view to ranked hits. docs/ranking.md describes the model.

- `searcher`: what ranking may look at for one query.
- `legs`: one search of the index, by BM25 or by vector.
- `search`: all the searches for one query, on common scales.
- `code_search`: the searches for definitions, calls, file names and stack frames.
- `topic`: whether the store has anything on the query, and which of its words it lacks.
- `days`: how near a record is to the days that a query names.
- `series`: keeps the dates of recurring events to the queries that ask for their days.
- `signals`: the candidates, and what is known of each.
- `code_signals`: the same for the files and commits of a repository.
- `timeline`: the latest or first of something, and the end of a thread.
- `history`: the commits that changed a definition.
- `follow_links`: the records that the best hits link to.
- `second_hop`: the records that the best hits name, or share a rare name with.
- `score`: from signals to scores, with freshness and the rules' weights.
- `explain`: each signal's part in each score.
- `rank`: scoring and explaining as one call.
- `rerank`: an optional second opinion from a cross-encoder.
"""
