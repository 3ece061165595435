"""`pinpack eval history`: questions that a git repository's own log labels.

- `questions`: which commits become questions, and the tree in which each is asked.
- `messages`: from a commit's message to a question.
- `definitions`: the definitions in a file, and their lines.
- `clones`: a clone that borrows the repository's objects, so that nothing is written to the repository.
"""
