"""Do the promises hold while processes share a store, and are killed, stopped and attacked? See docs/coordination.md.

- `plan`: what a run is to do, and where.
- `run`: prepares the store, has the work done, and has the result judged.
- `supervisor`: starts the processes, and kills them as the work goes on.
- `processes`: the child processes of a run.
- `outages`: suspends a process, or cuts the connection to PostgreSQL, and puts that right again.
- `locks`: which process holds a lock of a store in a folder.
- `postgres`: the same for a store in PostgreSQL, and the way to it through the proxy.
- `proxy`: a connection to PostgreSQL that can be cut.
- `worker`: an agent, the ingest, the hostile agent or the probe, as a process.
- `calls`: makes one call of the store.
- `workload`: chooses an agent's next call.
- `attacks`: the hostile agent's calls.
- `faults`: a store that breaks a promise on purpose.
- `logs`: each worker's record of its calls and their answers.
- `events`: what was done to the processes, and when.
- `truth`: what was written, for whom and when, according to the logs.
- `counters`: how often each promise was checked, and how often it was broken.
- `oracle`: checks every answer, and the final ledger, against the truth.
- `harms`: checks that the attacks did no harm.
- `hangs`: checks how long the calls took, and whether their failures had an excuse.
- `report`: the result, as data and as text.
"""
