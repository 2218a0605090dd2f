from tests.chaos.report import describe
from tests.chaos.soak import Soak


def test_a_short_soak_loses_nothing_and_doubles_nothing(tmp_path):
    soak = Soak(tmp_path, seed=45948, jobs=3000, faults=12)
    broken = soak.run()
    assert not any(broken.values()), describe(soak, broken)
    assert soak.storm.landed.total() == 12
    assert soak.storm.landed["partition node"] and soak.storm.landed["partition lock holder"]
    assert soak.storm.landed["kill committing node"] and soak.storm.landed["rerun"]
    assert soak.graphs.count >= 10, "Not every way to enqueue a graph had its turn."
    assert soak.states["done"] > 2500
