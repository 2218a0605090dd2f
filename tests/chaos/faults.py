"""The seeded order of faults, and the threads that let several of them overlap."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import psutil

from tests.chaos import database_faults, graph_faults, job_faults, process_faults
from tests.chaos.aiming import Missed


class Fault(NamedTuple):
    strike: Callable
    # Only one fault at a time has each: "node" (any one), "server", "partner", "loop", "workers" or "graphs".
    target: str
    copies: int = 1  # in each round

    @property
    def name(self):
        return self.strike.__name__.replace("_", " ")


FAULTS = [
    Fault(process_faults.kill_worker, "node", 2),
    Fault(process_faults.kill_supervisor, "node"),
    Fault(process_faults.kill_supervisor_for_good, "node"),
    Fault(process_faults.freeze_node, "node"),
    Fault(process_faults.freeze_supervisor, "node"),
    Fault(process_faults.sigterm, "node"),
    Fault(process_faults.sigterm_twice, "node"),
    Fault(process_faults.ctrl_c, "node"),
    Fault(process_faults.edit_app, "node"),
    Fault(process_faults.worker_hangs_at_start, "node"),
    Fault(database_faults.cut_connections, "node", 2),
    Fault(database_faults.lose_answer_to_commit, "node", 2),
    Fault(database_faults.lose_answer_to_claim, "node", 2),
    Fault(database_faults.swallow_packets, "node"),
    Fault(database_faults.partition_node, "node"),
    Fault(database_faults.partition_lock_holder, "node"),
    Fault(database_faults.restart_postgresql, "server"),
    Fault(database_faults.crash_postgresql, "server"),
    Fault(database_faults.lock_rows, "server"),
    Fault(database_faults.read_only, "server"),
    Fault(database_faults.connection_limit, "server"),
    Fault(database_faults.cancel_statements, "server"),
    Fault(job_faults.enqueue_awkward_values_twice, "server"),
    Fault(job_faults.replace_running, "server", 2),
    Fault(job_faults.cancel_running, "server", 2),
    Fault(graph_faults.kill_committing_node, "node"),
    Fault(graph_faults.freeze_committing_node, "node"),
    Fault(graph_faults.kill_linking_node, "node"),
    Fault(graph_faults.freeze_linking_node, "node"),
    Fault(graph_faults.replace_upstream, "graphs"),
    Fault(graph_faults.rerun, "graphs"),
    Fault(graph_faults.rerun_only, "graphs"),
    Fault(graph_faults.rerun_stale, "graphs"),
    Fault(graph_faults.reruns_overlap, "graphs"),
    Fault(graph_faults.rerun_is_killed, "graphs"),
    Fault(job_faults.job_blocks_loop, "loop"),
    Fault(job_faults.job_kills_node, "loop"),
    Fault(job_faults.job_kills_supervisor, "loop"),
    Fault(job_faults.jobs_fork, "loop"),
    Fault(job_faults.jobs_hang_threads, "loop"),
    Fault(job_faults.job_uses_up_descriptors, "loop"),
    Fault(job_faults.jobs_leave_alarm_or_folder, "workers"),
    Fault(job_faults.jobs_snooze_for_younger_one, "workers"),
    Fault(job_faults.partner_down, "partner"),
    Fault(job_faults.partner_hangs_or_drips, "partner"),
    Fault(job_faults.partner_drops_replies, "partner"),
    Fault(job_faults.partner_errors, "partner"),
    Fault(job_faults.partner_applies_then_errors, "partner"),
    Fault(job_faults.partner_refuses_one_job, "partner"),
    Fault(job_faults.partner_redirects_or_floods, "partner"),
]
# It takes a node out for ten leases, four times or more, so it comes once, and only in a long soak.
RARE = Fault(job_faults.job_hangs_node, "loop")
AT_ONCE = 3
_MISSES_ALLOWED = 5
_RECOVERY_SECONDS = 0.6


def deal(seed, count):
    """Shuffled rounds of all the faults, so that no kind is left to luck."""
    chance, dealt = random.Random(f"faults {seed}"), []
    one_round = [fault for fault in FAULTS for _ in range(fault.copies)]
    while len(dealt) < count:
        dealt += chance.sample(one_round, len(one_round))
    if count >= 100:
        dealt.insert(chance.randrange(count // 2), RARE)
    return [(fault, random.Random(chance.random())) for fault in dealt[:count]]


class Storm:
    def __init__(self, soak, seed, count):
        self.landed = Counter()
        self.missed = Counter()
        self._soak = soak
        self._count = count
        self._to_come = deal(seed, count)
        self._taken = set()
        self._lock = threading.Lock()

    def rage(self):
        """Run it in AT_ONCE threads. A fault that missed is tried again later."""
        while self._to_come and not self._soak.aborted.is_set():
            if turn := self._take_turn():
                self._strike(*turn)
            time.sleep(0.05)

    def _take_turn(self):
        with self._lock:
            for fault, chance in self._to_come[:AT_ONCE]:
                targets = self._soak.cluster.nodes if fault.target == "node" else [fault.target]
                free = [target for target in targets if target not in self._taken]
                # One node is always spared, to take over from the others.
                if len(free) > (fault.target == "node"):
                    self._to_come.remove((fault, chance))
                    self._taken.add(target := chance.choice(free))
                    return fault, chance, target
        return None

    def _strike(self, fault, chance, target):
        self._soak.workload.share_due = (self.landed.total() + AT_ONCE) / self._count
        began = time.monotonic()
        try:
            hit = fault.strike(self._soak, chance, target)
        except (Missed, psutil.NoSuchProcess, ProcessLookupError):
            hit = False
        where = getattr(target, "name", target)
        self._soak.record(f"{fault.name} on {where}: {'hit' if hit else 'missed'}", began)
        # The next fault must not wipe out this one's damage before it reaches the database.
        time.sleep(_RECOVERY_SECONDS if hit else 0)
        with self._lock:
            self._taken.remove(target)
            (self.landed if hit else self.missed)[fault.name] += 1
            if not hit:
                self._to_come.insert(2 * AT_ONCE, (fault, chance))
            if self.missed[fault.name] > _MISSES_ALLOWED * (2 + self.landed[fault.name]):
                raise RuntimeError(f"'{fault.name}' keeps finding nothing to hit.")
