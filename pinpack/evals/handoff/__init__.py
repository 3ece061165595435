"""Whether agents keep up with each other when nobody hands them a `seq`. They use the MCP tools, as a model would.

- `script`: a team's run as a list of writes and questions, made from a seed.
- `team`: the agents' calls, and the ways in which they get their context.
- `run`: plays the scripts, and judges each question.
- `report`: the results, and their table.
"""
