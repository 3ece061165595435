"""One run: prepare the store, have the work done, and have the result judged."""

import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pinpack
from pinpack.backends.postgres import SCHEMES
from pinpack.core.errors import InvalidInput
from pinpack.evals.coordination.attacks import BOARD, RULES, WRITES_PER_MINUTE
from pinpack.evals.coordination.calls import versions_after
from pinpack.evals.coordination.events import Events
from pinpack.evals.coordination.hangs import judge_tries
from pinpack.evals.coordination.harms import judge_attacks
from pinpack.evals.coordination.logs import recover
from pinpack.evals.coordination.oracle import judge
from pinpack.evals.coordination.plan import ADMIN, HOSTILE, INGEST, PROBE, Plan, Site
from pinpack.evals.coordination.report import Report, report_of
from pinpack.evals.coordination.supervisor import Supervisor
from pinpack.ingest.sync.report import Progress
from pinpack.store import Store


def evaluate(plan: Plan, store: str | None = None, progress: Progress | None = None) -> Report:
    """`store` must be empty, and is left as the run leaves it. By default it is a temporary folder."""
    with TemporaryDirectory(prefix="pinpack-coordination-") as workspace:
        location = store or str(Path(workspace, "store"))
        if location.startswith(("http://", "https://")):
            raise InvalidInput(
                "The evaluation starts its own servers. Give --store an empty store, and use --replicas."
            )
        if plan.cuts and not location.startswith(SCHEMES):
            raise InvalidInput("Only a connection to PostgreSQL can be cut. Give --store its URL, or leave out --cuts.")
        # The store is closed while the work goes on, so that the index is always held by a process that can die.
        with pinpack.open(location) as owner:
            site = Site(plan, location, workspace, api_keys=prepare(owner, plan))
        began = time.monotonic()
        with ExitStack() as stack:
            supervisor = Supervisor(site, stack)
            supervisor.watch(progress)
        seconds = time.monotonic() - began
        with pinpack.open(location, create=False) as owner:
            return judged(owner, site, supervisor.events, seconds)


def prepare(store: Store, plan: Plan) -> dict[str, str]:
    """Give the store its keys, rules and limits. Return each caller's key."""
    if store.position().head_seq or store.list_keys():
        raise InvalidInput("That store is not empty, and the evaluation would fill it with noise. Name a new one.")
    api_keys = [store.create_key(name, groups=[group]) for name, group in plan.team.items()]
    api_keys += [store.create_key(HOSTILE), store.create_key(PROBE)]
    api_keys += [store.create_key(INGEST, role="ingest"), store.create_key(ADMIN, role="admin")]
    if plan.attacks:
        store.write("Only the team writes here.", key=f"{BOARD}about")  # A rule that matches nothing draws a warning.
        store.set_rules(RULES)
        store.set_limits(caller=HOSTILE, writes_per_minute=WRITES_PER_MINUTE)
    return {api_key.name: api_key.secret or "" for api_key in api_keys}


def judged(store: Store, site: Site, events: Events, seconds: float) -> Report:
    plan = site.plan
    records = versions_after(store, 0)
    steps = []
    for name in plan.workers:
        finished, _ = recover(site.log_of(name))
        steps += finished
    counters = judge(steps, records, store.position().head_seq, plan.team, events)
    judge_attacks(steps, records, counters)
    ridden_out = judge_tries(steps, events, plan.deadlines, counters)
    return report_of(plan, steps, counters, events, seconds, ridden_out)
