"""What a store needs when several people and agents share it.

- `api_keys`: makes, lists and revokes API keys, and finds the caller that one stands for.
- `quotas`: hard limits on callers and runs, and the counting of what they use.
- `quarantine`: lists and approves what untrusted callers wrote.
- `revert`: undoes an agent's writes by new versions.
- `audit_log`: keeps each pack's request and items, for audits, replays and follow-ups.
- `logged_pack`: an entry of that log.
- `blanking`: blanks the logged queries that may reveal erased records.
- `deferral`: keeps entries and counts aside while a stalled process holds the audit log.
"""
