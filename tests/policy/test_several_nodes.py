from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lanes
from lanes.model.errors import ConfigError, InvalidJob
from lanes.policy.permits import ROUND_SECONDS, fair_shares
from lanes.policy.placement import Candidate, has_lapsed, least_loaded, shard_owner

GB = 10**9


def machine(name, free_cpus=4, free_memory=8, memory=8, places=4, jobs=0):
    return Candidate(name, 4, free_cpus, memory * GB, free_memory * GB, places, jobs)


@pytest.mark.parametrize("count", [1, 3, 7])
def test_a_new_node_takes_its_share_of_the_keys_and_no_other_key_moves(count):
    nodes, keys = [f"node{n}" for n in range(count)], [str(key) for key in range(4000)]
    after = {key: shard_owner(key, [*nodes, "new"]) for key in keys}
    assert all(owner in ("new", shard_owner(key, nodes)) for key, owner in after.items())
    for share in Counter(after.values()).values():
        assert share == pytest.approx(len(keys) / (count + 1), rel=0.15)


def test_least_loaded_weighs_cores_memory_places_and_the_job():
    idle, busy = machine("idle"), machine("busy", free_cpus=1.5)
    assert least_loaded([busy, idle], [(10, GB)]) == least_loaded([idle, busy], [(10, GB)]) == ["idle"]
    assert least_loaded([busy, idle], [(100, 0), (1, 0)]) == ["idle", "busy"]
    assert least_loaded([busy, machine("tight", free_memory=4)], [(1, GB // 10)]) == ["tight"]
    assert least_loaded([busy, machine("tight", free_memory=4)], [(1, 5 * GB)]) == ["busy"]
    assert least_loaded([busy, machine("full", jobs=4)], [(1, GB)]) == ["busy"]
    assert least_loaded([machine("full", jobs=4), machine("small", 4, 2, 2)], [(1, 3 * GB)]) == ["full"]


def test_a_node_with_work_of_its_own_leaves_a_moving_backlog_to_its_owner():
    assert not has_lapsed(waited=4, stood_still=4, has_own=False, wait=5)
    assert has_lapsed(waited=5, stood_still=0, has_own=False, wait=5)
    assert not has_lapsed(waited=60, stood_still=1, has_own=True, wait=5)
    assert has_lapsed(waited=60, stood_still=5, has_own=True, wait=5)


@given(
    st.integers(1, 50), st.dictionaries(st.integers(1, 9), st.integers(0, 50), min_size=1), st.floats(0, 1e9)
)
def test_permits_are_all_given_out_and_no_node_goes_short_beside_a_larger_share(limit, demands, clock):
    shares = fair_shares(limit, demands, clock)
    assert sum(shares.values()) == (limit if any(demands.values()) else 0)
    for node, wanted in demands.items():
        assert wanted or not shares[node]
        assert shares[node] >= min(wanted, max(shares.values()) - 1)


def test_one_permit_goes_round_three_nodes():
    rounds = [fair_shares(1, {1: 5, 2: 5, 3: 5}, n * ROUND_SECONDS) for n in range(3)]
    assert sum(map(Counter, rounds), Counter()) == {1: 1, 2: 1, 3: 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lock": "customer:{idd}"}, "the lock 'customer:{idd}' names 'idd'"),
        ({"lock": True}, "lock must be a template or a function"),
        ({"shard": "{id}"}, 'Add placement="shard"'),
        ({"placement": "least_loaded"}, "least-loaded"),
        ({"tags": "gpu, eu"}, "is not a tag"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    def bill(id: int): ...

    with pytest.raises(ConfigError) as refusal:
        lanes.App().task(lane="light", key="{id}", **options)(bill)
    assert words in str(refusal.value)


def test_a_job_with_no_usable_lock_or_node_is_refused_when_it_is_made():
    @lanes.App().task(lane="light", key=None, lock="{name}")
    def bill(name: str): ...

    with pytest.raises(InvalidJob, match="lock is 2,000 bytes"):
        bill.job("x" * 2000)
    with pytest.raises(InvalidJob, match="lock is empty"):
        bill.job("")
    with pytest.raises(InvalidJob, match="must be a node's name"):
        bill.job("x").options(node="")
