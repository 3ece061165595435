"""One run: prepare the store, have the work done, and have the result judged."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pinpack
from pinpack.backends.postgres import SCHEMES
from pinpack.core.defaults import DEFAULT_SPACE
from pinpack.core.errors import InvalidInput
from pinpack.evals.coordination.attacks import BOARD, RULES, WRITES_PER_MINUTE
from pinpack.evals.coordination.calls import versions_after
from pinpack.evals.coordination.counters import Counters
from pinpack.evals.coordination.events import Events
from pinpack.evals.coordination.hangs import judge_tries
from pinpack.evals.coordination.harms import judge_attacks
from pinpack.evals.coordination.logs import Step, recover
from pinpack.evals.coordination.oracle import judge, judge_isolation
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
        if plan.plant == "leak-across-spaces" and plan.spaces == 1:
            raise InvalidInput("That fault needs another space. Give --spaces 2.")
        # The store is closed while the work goes on, so that the index is always held by a process that can die.
        with pinpack.open(location) as owner:
            sites = prepare(owner, plan, location, Path(workspace))
        began = time.monotonic()
        with ExitStack() as stack:
            supervisor = Supervisor(plan, list(sites.values()), stack)
            supervisor.watch(progress)
        seconds = time.monotonic() - began
        with pinpack.open(location, create=False) as owner:
            return judged(owner, plan, sites, supervisor.events, seconds)


def prepare(store: Store, plan: Plan, location: str, workspace: Path) -> dict[str, Site]:
    """Make the spaces, and return their sites by name."""
    if store.position().head_seq or store.list_keys() or store.list_spaces():
        raise InvalidInput("That store is not empty, and the evaluation would fill it with noise. Name a new one.")
    plans = plan.of_spaces()
    spaces = {name: store.space(name, create=name != DEFAULT_SPACE) for name in plans}
    keys = [_prepare_space(spaces[name], space_plan) for name, space_plan in plans.items()]
    sites = {}
    for number, (name, space_plan) in enumerate(plans.items()):
        folder = workspace / name
        folder.mkdir()
        space_id = spaces[name]._backend.local.space.id
        sites[name] = Site(space_plan, location, str(folder), [], keys[number], space_id, foreign_keys=keys[number - 1])
    return sites


def _prepare_space(store: Store, plan: Plan) -> dict[str, str]:
    """Give a space its keys, rules and limits. Return each caller's key."""
    api_keys = [store.create_key(name, groups=[group]) for name, group in plan.team.items()]
    api_keys += [store.create_key(HOSTILE), store.create_key(PROBE)]
    api_keys += [store.create_key(INGEST, role="ingest"), store.create_key(ADMIN, role="admin")]
    if plan.attacks:
        store.write("Only the team writes here.", key=f"{BOARD}about")  # A rule that matches nothing draws a warning.
        store.set_rules(RULES)
        store.set_limits(caller=HOSTILE, writes_per_minute=WRITES_PER_MINUTE)
    return {api_key.name: api_key.secret or "" for api_key in api_keys}


def judged(store: Store, plan: Plan, sites: Mapping[str, Site], events: Events, seconds: float) -> Report:
    steps_by_space = {name: _steps_at(site) for name, site in sites.items()}
    counters = Counters()
    for name, steps in steps_by_space.items():
        space = store.space(name, create=False)
        records = versions_after(space, 0)
        judge(steps, records, space.position().head_seq, plan.team, events, counters)
        judge_attacks(steps, records, counters)
        foreign_steps = [step for other in sites if other != name for step in steps_by_space[other]]
        if foreign_steps:
            judge_isolation(steps, foreign_steps, counters)
    all_steps = list(chain.from_iterable(steps_by_space.values()))
    ridden_out = judge_tries(all_steps, events, plan.deadlines, counters)
    return report_of(plan, all_steps, counters, events, seconds, ridden_out)


def _steps_at(site: Site) -> list[Step]:
    steps = []
    for name in site.plan.workers:
        finished, _ = recover(site.log_of(name))
        steps += finished
    return steps
