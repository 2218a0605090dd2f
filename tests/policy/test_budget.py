from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanes.config.file import load_config, parse_config
from lanes.model.errors import ConfigError
from lanes.model.machine import Limit, Machine
from lanes.policy.budget import Profile, make_budget
from lanes.policy.capacity import DatabasePeak
from lanes.policy.estimates import band_of
from lanes.policy.footprints import Footprint, Need, learned_peak, need_of
from lanes.policy.lending import Demand, lend

GB, MB = 10**9, 10**6
VPS = Machine(Limit(4), Limit(8 * GB))
DEFAULT_POSTGRESQL = DatabasePeak(8, 8 * 2**20, per_worker=True, shared_buffers=128 * 2**20)
DERIVED = {"kind": "process"}
BUSY = Demand(waiting=100)


def config(lanes, **node):
    table = {"app": "a:b", "database": {"url": "embedded"}, "node": node, "lanes": lanes}
    return parse_config(table, Path("lanes.toml"))


def reference_night(heavy_workers=2, machine=VPS):
    lanes = {
        "heavy": {"kind": "process", "workers": heavy_workers, "max_workers": 3, "memory": "1.2GB"},
        "light": {"kind": "process", "workers": 2, "memory": "300MB"},
        "external": {"kind": "async", "slots": 6, "memory": "150MB"},
    }
    profiles = {"heavy": Profile(40 / 42), "light": Profile(0.4 / 0.7), "external": Profile(0.3 / 4.5)}
    night = config(lanes, reserve_cpus=1, reserve_memory="2GB")
    return make_budget(night, machine, DatabasePeak(6, 64 * MB), profiles)


def test_the_reference_night_is_limited_by_memory():
    budget = reference_night()
    assert (budget.cores, budget.memory_bytes, budget.limited_by) == (3, 6_668 * MB, "memory")
    available, *taken = budget.memory_lines
    assert available.amount - sum(line.amount for line in taken) == budget.spare


def test_sizes_that_cannot_fit_are_refused_with_those_that_would():
    with pytest.raises(
        ConfigError, match=r"needs 3 × 1.2 GB, but 3.33 GB .* Set workers = 2 in \[lanes.heavy\]"
    ):
        reference_night(heavy_workers=3)
    with pytest.raises(ConfigError, match="Even one worker a lane is 618 MB too much"):
        reference_night(machine=Machine(Limit(4), Limit(4 * GB)))


def test_a_third_heavy_worker_comes_when_the_others_are_idle_and_goes_when_they_are_not():
    budget = reference_night()
    everyone = dict.fromkeys(budget.lanes, BUSY)
    assert lend(budget, everyone).workers == {"heavy": 2, "light": 2, "external": 6}
    assert lend(budget, {"heavy": Demand(2, 100)}).workers["heavy"] == 3
    called_in = lend(budget, everyone | {"heavy": Demand(3, 100)}).workers
    assert called_in == {"heavy": 2, "light": 2, "external": 4}


def test_a_limit_that_leaves_the_database_out_does_not_pay_for_it():
    machine = Machine(Limit(4), Limit(8 * GB), Limit(2.5, "a quota"), Limit(4 * GB, "a limit"))
    night = config({"a": DERIVED}, reserve_cpus=1, reserve_memory="2GB")
    budget = make_budget(night, machine, DEFAULT_POSTGRESQL, {})
    assert (budget.cores, budget.room) == (2.5, 3_700 * MB)


@pytest.mark.parametrize(
    ("profile", "workers"),
    [(Profile(), 3), (Profile(1.0), 3), (Profile(0.25), 12), (Profile(0.0), 24), (Profile(1.0, 3 * GB), 2)],
)
def test_a_derived_size_follows_the_compute_share_and_the_memory(profile, workers):
    budget = make_budget(config({"a": DERIVED}), VPS, DatabasePeak(), {"a": profile})
    assert budget.lanes["a"].workers == workers


def test_derived_lanes_lend_by_default_and_threads_fit_the_share():
    large = Machine(Limit(18), Limit(64 * GB))
    budget = make_budget(config({"a": DERIVED, "b": DERIVED}), large, DatabasePeak(), {})
    assert lend(budget, {"a": BUSY, "b": BUSY}).workers == {"a": 8, "b": 8}
    assert lend(budget, {"a": BUSY}).workers["a"] == 16
    assert budget.lanes["a"].threads == 1
    fixed = make_budget(config({"a": DERIVED | {"workers": 2}}), large, DatabasePeak(), {})
    assert fixed.lanes["a"].threads == 8


@pytest.mark.parametrize("peak", [None, 5 * GB])
def test_the_starter_config_runs_every_lane_on_the_smallest_machine(peak):
    starter = load_config(Path(__file__).parents[2] / "config/lanes.toml")
    profiles = dict.fromkeys(starter.lanes, Profile(1.0, peak))
    budget = make_budget(starter, Machine(Limit(1), Limit(GB)), DEFAULT_POSTGRESQL, profiles)
    assert all(lend(budget, dict.fromkeys(starter.lanes, BUSY)).workers.values())


def test_set_sizes_may_oversubscribe_the_cores():
    night = config({"a": DERIVED | {"workers": 6}}, reserve_cpus=1)
    budget = make_budget(night, Machine(Limit(1), Limit(GB)), DEFAULT_POSTGRESQL, {})
    assert lend(budget, {"a": BUSY}).workers == {"a": 6}


def test_a_need_is_the_tasks_else_the_lanes_else_the_learned_one():
    assert need_of(1, 2, 3, None, 100) == Need(1, True)
    assert need_of(None, 2, 3, None, 100) == Need(2, True)
    assert need_of(None, None, 3, None, 100) == Need(3, False)
    assert [need_of(None, 2, 3, killed_at, 100).memory for killed_at in (2, 70)] == [4, 100]
    bands = {band_of(10): Footprint(1, 1, 1, 50), band_of(1000): Footprint(1, 1, 1, 900)}
    assert [learned_peak(bands, size) for size in (1, 10, 100, 10**6)] == [50, 50, 900, 900]


@given(
    st.lists(st.tuples(st.sampled_from(["heavy", "light", "external"]), st.integers(0, 4)), max_size=40),
    st.randoms(),
)
def test_memory_is_never_overdrawn_and_a_large_job_starts_beside_endless_small_ones(arrivals, random):
    budget = reference_night()
    lanes = budget.lanes
    queues = {
        name: [min(n * GB, budget.room - lanes[name].cost) for lane, n in arrivals if lane == name]
        for name in lanes
    }
    running = {name: [] for name in lanes}
    since = dict.fromkeys(lanes, 0)
    for step in range(60 * len(arrivals)):
        for name, queue in queues.items():
            demands = {
                n: Demand(len(running[n]), 100, sum(running[n]), sum(queues[n][:1]), since[n]) for n in lanes
            }
            shares = lend(budget, demands)
            if len(running[name]) < shares.workers[name] and (
                name in shares.cleared or not demands[name].large
            ):
                running[name].append(queue.pop(0) if queue else 0)
                since[name] = step
            assert sum(len(jobs) * lanes[n].cost + sum(jobs) for n, jobs in running.items()) <= budget.room
        if not any(queues.values()):
            break
        if busy := [jobs for jobs in running.values() if jobs]:
            random.choice(busy).pop(0)
    assert not any(queues.values())
