"""Faults of a node's processes. Each returns whether it hit jobs in flight."""

import os
import signal
import time
from contextlib import suppress

import psutil

from tests.chaos.aiming import busy_life, jobs_held, soon
from tests.chaos.cluster import LEASE


def kill_worker(soak, chance, node):
    """Most workers are idle at any moment, so it goes on until a job is charged."""
    life = busy_life(soak, node)
    victims = "select count(*) from lanes.attempts where node = %s and error like '%%SIGKILL%%'"
    before = soak.cluster.value(victims, [life.name])
    workers = [p for p in psutil.Process(life.pid).children() if "lanes.runtime.workers.child" in p.cmdline()]
    for worker in chance.sample(workers, len(workers)):
        soak.workers_killed += 1
        worker.kill()
        if soon(lambda: soak.cluster.value(victims, [life.name]) > before, 0.4):
            return True
    return False


def kill_supervisor(soak, _, node):
    return _kill(soak, node, node.name)


def kill_supervisor_for_good(soak, _, node):
    """Its stand-in has another name, so its jobs have to wait for the lease."""
    return _kill(soak, node, f"{node.name.partition('-')[0]}-{len(soak.cluster.lives)}")


def _kill(soak, node, next_name):
    life = busy_life(soak, node)
    node.name = next_name
    life.may_end_with.add(-signal.SIGKILL)
    life.process.kill()
    return jobs_held(soak, life) > 0


def freeze_node(soak, chance, node):
    life = busy_life(soak, node)
    return _freeze(soak, chance, life, life.family())


def freeze_supervisor(soak, chance, node):
    life = busy_life(soak, node)
    return _freeze(soak, chance, life, [psutil.Process(life.pid)])


def _freeze(soak, chance, life, processes):
    """Counts only if another node took its jobs meanwhile."""
    try:
        _signal_all(processes, signal.SIGSTOP)
        time.sleep(LEASE / 2)
        taken = jobs_held(soak, life) and soon(lambda: not jobs_held(soak, life), 2.5 * LEASE)
        time.sleep(chance.uniform(0, 0.8))
        return bool(taken)
    finally:
        _signal_all(processes, signal.SIGCONT)


def _signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def sigterm(soak, _, node):
    life = busy_life(soak, node)
    soak.cluster.ask_to_stop(life)
    soak.cluster.await_end(life)
    return "running jobs have" in life.log


def sigterm_twice(soak, _, node):
    life = busy_life(soak, node)
    soak.cluster.ask_to_stop(life)
    if hit := soon(lambda: "running jobs have" in life.log, 1):
        life.may_end_with.add(-signal.SIGTERM)  # the interpreter may be on its way out already
        life.process.terminate()
    soak.cluster.await_end(life)
    return hit


def ctrl_c(soak, _, node):
    life = busy_life(soak, node)
    life.may_end_with.add(0)
    os.killpg(life.pid, signal.SIGINT)
    soak.cluster.await_end(life)
    return "running jobs have" in life.log
