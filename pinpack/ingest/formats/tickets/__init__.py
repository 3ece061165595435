"""Exports of issue trackers.

- `ticket`: turns a ticket and its comments into records, for any tracker.
- `github`: reads GitHub's issues and pull requests.
- `jira`: reads Jira's exports.
"""
