"""Starting a run's processes, and killing, suspending and cutting them off as the work goes on."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from random import Random
from typing import TypeVar

import msgspec

from pinpack.backends.postgres import SCHEMES
from pinpack.backends.spaces import folder_of_space
from pinpack.core.errors import InvalidInput, StoreError
from pinpack.evals.coordination.events import Events, Kill
from pinpack.evals.coordination.locks import holder_in_folder
from pinpack.evals.coordination.outages import HolderOf, Suspender, cut_once
from pinpack.evals.coordination.plan import INGEST, PROBE, Plan, Site
from pinpack.evals.coordination.processes import POLL_SECONDS, Child, Replica, WorkerProcess, doomed_group, with_pid
from pinpack.evals.coordination.proxy import Proxy
from pinpack.ingest.sync.report import Progress

C = TypeVar("C", bound=Child)

# The shares of the operations that are done by the last kill or outage, and by the start of the disruption.
_LAST_FAULT_SHARE = 0.9
_DISRUPT_SHARE = 0.6
_STALL_SECONDS = 300
_SPARED_AFTER_SECONDS = 10
"""A worker whose call has lasted this long is not killed, since that would hide a hang."""
_HOLDER = "index holder"


class Supervisor:
    def __init__(self, plan: Plan, sites: Sequence[Site], stack: ExitStack) -> None:
        """Every process is killed when `stack` closes. Faults aim at the locks and the ingest of the last site."""
        site = sites[-1]
        self.events = Events()
        self._stack = stack
        self._plan = plan
        self._workspace = Path(site.workspace)
        self._random = Random(plan.seed)
        self._disruption: Child | None = None
        self._targets = ("agent", _HOLDER, INGEST, "replica" if plan.replicas else "agent")
        self._away: dict[Replica, Kill] = {}
        self._holder_of: HolderOf = partial(holder_in_folder, str(folder_of_space(Path(site.store), site.space_id)))
        self._proxy: Proxy | None = None
        store = self._reach_postgres(site) if site.store.startswith(SCHEMES) else site.store

        group = stack.enter_context(doomed_group())
        self._replicas = [
            self._owned(Replica(f"replica{number}", store, self._workspace, group)) for number in range(plan.replicas)
        ]
        urls = [replica.wait_until_listening() for replica in self._replicas]
        teams = [self._start_workers(msgspec.structs.replace(each, store=store, urls=urls), group) for each in sites]
        self._workers = [worker for team in teams for worker in team.values()]
        self._agents = [team[name] for team in teams for name in plan.team]
        self._operations = site.plan.operations_each * len(self._agents)
        workers = teams[-1]
        self._probed_agents = [workers[name] for name in plan.team]
        self._ingest = workers[INGEST]
        self._probe = workers.get(PROBE)
        self._suspender = self._probe and Suspender(site, self._probe, self._holder_of, self.events)

    def _start_workers(self, site: Site, group: int) -> dict[str, WorkerProcess]:
        site_file = Path(site.workspace, "site.json")
        site_file.write_bytes(msgspec.json.encode(site))
        names = site.plan.workers
        return {name: self._owned(WorkerProcess(name, site_file, site.log_of(name), group)) for name in names}

    def _reach_postgres(self, site: Site) -> str:
        """Return the URL by which the run's processes open the store."""
        from pinpack.evals.coordination.postgres import Postgres

        postgres = self._stack.enter_context(closing(Postgres(site.store, site.space_id)))
        self._holder_of = postgres.holder
        if not self._plan.cuts:
            return site.store
        self._proxy = self._stack.enter_context(closing(Proxy(postgres.host, postgres.port)))
        return postgres.store_through(self._proxy.port)

    def _owned(self, child: C) -> C:
        self._stack.callback(child.kill)
        return child

    def watch(self, progress: Progress | None) -> None:
        """Faults go by how much is done and not by the clock, so that a slow machine gets as many as a fast one."""
        total = self._operations
        done = 0
        last_progress = time.monotonic()
        while True:
            is_working = self._is_working()
            answers = sum(agent.log.answers() for agent in self._agents)
            if answers > done:
                done = answers
                last_progress = time.monotonic()
            if progress:
                progress(done, total)
            disrupting = self._disrupt(done / total)
            self._check_children()
            if not is_working and not disrupting:
                return
            if done < total:
                self._strike(done / total, disrupting)
            if time.monotonic() > last_progress + _STALL_SECONDS:
                raise StoreError(
                    f"Nothing has moved for {_STALL_SECONDS} s, after {done:,} operations. The run failed."
                )
            time.sleep(POLL_SECONDS)

    def _is_working(self) -> bool:
        if self._suspender and not self._suspender.is_idle():
            return True
        return any(worker.is_running for worker in self._workers if worker is not self._probe)

    def _strike(self, share_done: float, disrupting: bool) -> None:
        """Cause the one fault that is furthest behind. An outage waits until all replicas are back."""
        plan, events = self._plan, self.events

        def due_at(done: Sequence[object], planned: int) -> float:
            return _LAST_FAULT_SHARE * (len(done) + 1) / planned if len(done) < planned else 1

        kill_due = due_at(events.kills, plan.kills)
        suspension_due = due_at(events.suspensions, plan.suspensions)
        cut_due = due_at(events.cuts, plan.cuts)
        first_due = min(kill_due, suspension_due, cut_due)
        is_ready = not self._suspender or self._suspender.get_ready()
        if share_done < first_due:
            return
        if first_due == kill_due:
            self._kill_one()
        elif disrupting or self._away or not is_ready:
            return
        elif first_due == suspension_due:
            self._suspend_one()
        elif self._proxy:
            cut_once(self._proxy, self._workers, events, plan.deadlines.cut)

    def _suspend_one(self) -> None:
        assert self._suspender
        # The probe needs a replica that is awake.
        replicas = self._replicas if len(self._replicas) > 1 else []
        candidates = [child for child in (*self._workers, *replicas) if child.is_running and child is not self._probe]
        head_seq = max(agent.log.head_seq() for agent in self._probed_agents)
        if candidates:
            self._suspender.suspend_one(candidates, head_seq)

    def _kill_one(self) -> None:
        """Kill and restart the next target. If none can be killed just now, do nothing: `watch` will call again."""
        target = self._targets[len(self.events.kills) % len(self._targets)]
        if target == INGEST and self._ingest.is_running and not self._ingest.log.is_mid_call():
            return
        holder = with_pid(self._holder_of("index"), [*self._workers, *self._replicas])
        sorts: dict[str, Sequence[Child | None]] = {
            "agent": self._agents,
            INGEST: [self._ingest],
            "replica": self._replicas,
            _HOLDER: [holder],
        }
        running = [child for child in sorts[target] if child and child.is_running]
        choices = running or self._replicas or self._agents
        # A replica that is killed again and again before it listens would never come back.
        ready = [child for child in choices if child.is_ready and child not in self._away]
        fit = [child for child in ready if child.waited_seconds() < _SPARED_AFTER_SECONDS]
        if not fit:
            return
        victim = self._random.choice(fit)
        kill = Kill(time.monotonic(), sort=victim.name.rstrip("0123456789"), held_index=victim is holder)
        self.events.kills.append(kill)
        if isinstance(victim, Replica):
            kill.url = victim.url
            self._away[victim] = kill
        victim.restart()

    def _disrupt(self, share_done: float) -> bool:
        """Start the user's command when its time has come, and say whether it is running."""
        events = self.events
        if self._plan.disrupt and not self._disruption and share_done >= _DISRUPT_SHARE:
            events.disrupted_from = time.monotonic()
            # It is not in the doomed group, since a server that it starts must outlive the run.
            self._disruption = self._owned(Child("--disrupt", ["sh", "-c", self._plan.disrupt], self._workspace))
        if not self._disruption or events.disrupted_until:
            return False
        if self._disruption.is_running:
            return True
        events.disrupted_until = time.monotonic()
        if self._disruption.process.returncode:
            raise InvalidInput(f"{self._disruption.exit_message} Give a command that succeeds.")
        return False

    def _check_children(self) -> None:
        """A process that ends by itself fails the run, except for a replica that can't start during the disruption."""
        for replica in [replica for replica in self._away if replica.is_ready]:
            self._away.pop(replica).back = time.monotonic()
        for child in (*self._workers, *self._replicas):
            is_replica = child in self._replicas
            if child.is_running:
                if child.waited_seconds() > self._plan.deadlines.otherwise:
                    self.events.given_up.append(child.name)
                    child.restart()
                continue
            if not is_replica and child.process.returncode == 0:
                continue  # The worker has done all its steps.
            if not (is_replica and self.events.is_disrupted(time.monotonic())):
                raise StoreError(f"The run failed: {child.exit_message}")
            child.restart()
