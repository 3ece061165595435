"""The results of an evaluation, and the forms in which they are shown.

- `results`: what a run found, which is also the shape of its JSON.
- `compare`: two runs, question by question.
- `tables`: results and comparisons as text.
- `plot`: evidence recall against budget.
- `outputs`: the files that `--out` writes.
"""
