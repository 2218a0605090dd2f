"""What the top of the page says, in each state of a night."""

import asyncio
from itertools import count

import pytest

from tests.support.jobs import act, finish
from tests.support.nights import Night, dashboard, fetch, words


def at_work(project):
    night = Night(project, hours_ago=2)
    night.node()
    night.ran("recalculate", 0, 600, count=12)
    night.waiting("recalculate", 5)
    return night


@pytest.mark.parametrize(
    ("verdict", "likely", "word", "margin"),
    [
        ("fits", 4, "On time", "4 h before"),
        ("tight", 7.5, "Tight", "30 min before"),
        ("misses", 9.25, "Will miss the deadline", "1 h 15 min after"),
    ],
)
async def test_the_forecast_against_the_deadline(project, verdict, likely, word, margin):
    night = at_work(project)
    night.ran("short", 1, 1, error="ValueError: no")
    night.forecast(verdict, likely, likely + 1, cause="the job recalculate 7")
    page = await fetch(project)
    assert words(page, "verdict").startswith(
        f"{word} Ends about {night.clock(likely)}, {margin} the {night.clock(8)} deadline. "
        f"Decided by the job recalculate 7. At worst it ends at {night.clock(likely + 1)}. "
        "12 jobs done, 1 failed, 5 to go."
    )
    assert f"<title>{word} · lanes</title>" in page
    assert f"heavy 2 h of 4 h ends about {night.clock(likely)}" in words(page, "remaining")


async def test_a_forecast_that_nobody_renews_is_not_believed(project):
    at_work(project).forecast("fits", 4, 5, made=0.5)
    page = await fetch(project)
    assert words(page, "verdict").startswith("No recent forecast 5 jobs to go")
    assert "heavy 2 h done, the rest unknown" in words(page, "remaining")


@pytest.mark.parametrize(
    ("verdict", "start"),
    [("unknown", "Cannot tell yet"), ("misses", "Will miss the deadline Some jobs cannot")],
)
async def test_times_that_leave_jobs_out_are_not_shown(project, verdict, start):
    cause = "5 jobs of recalculate are in the way"
    at_work(project).forecast(verdict, 3, 3, cause=cause, warnings=[f"{cause}."])
    said = words(await fetch(project), "verdict")
    assert said.startswith(start)
    assert said.count(cause) == 1
    assert "Ends about" not in said


async def test_with_no_node_it_says_so_and_what_one_would_achieve(project):
    night = Night(project, hours_ago=2)
    project.enqueue_range("export", 1)
    project.drain()
    night.forecast("fits", 2.1, 2.2, cause="a node that has gone")
    project.enqueue_range("export", 14, start=1, estimate=7 * 3600)
    said = words(await fetch(project), "verdict")
    assert said.startswith("No node is running 14 jobs to go")
    assert f"after the {night.clock(8)} deadline" in said
    assert "a node that has gone" not in said


@pytest.mark.parametrize("node_stays", [False, True])
async def test_an_old_scan_raises_no_false_alarm_when_the_work_ends(project, monkeypatch, node_stays):
    night = at_work(project)
    night.forecast("fits", 4, 5)
    monkeypatch.setattr("lanes.web.cached_reads.monotonic", count(step=10).__next__)  # every scan is slow

    async def verdict():
        async with client.get("/") as reply:
            return words(await reply.text(), "verdict")

    async with dashboard(project) as client, asyncio.timeout(60):
        assert (await verdict()).startswith("On time")
        finish(project.url)
        emptied = "update lanes.forecasts set lanes = '{}', made_at = now()"
        project.query(emptied if node_stays else "update lanes.nodes set stopped_at = now()")
        while (said := await verdict()).startswith("On time"):
            await asyncio.sleep(0.1)
    assert said.startswith("The queue has run empty" if node_stays else "Finished")


async def test_a_night_that_ended_because_jobs_were_cancelled_says_so(project):
    night = at_work(project)
    night.forecast("misses", 9, 10, made=-0.1)
    act(project.url, "cancel", "state = 'waiting'")
    said = words(await fetch(project), "verdict")
    assert said.startswith("Finished, 5 cancelled")
    assert "12 jobs done, 0 failed, 5 cancelled." in said


async def test_an_empty_queue(project):
    Night(project, hours_ago=2)
    assert words(await fetch(project), "verdict") == "Nothing to do No job is due before the deadline."


async def test_the_morning_shows_last_night_despite_a_trickle_of_jobs(project):
    night = Night(project, hours_ago=9)
    night.forecast("fits", 4.5, 6, made=-0.1)
    night.ran("recalculate", 0, 600, count=30)
    night.ran("short", 8.5, 1)
    said = words(await fetch(project), "verdict")
    assert said.startswith(f"Finished Ended at {night.clock(5)}, 3 h before the {night.clock(8)} deadline.")
    assert "It ended 30 min later than forecast." in said
    night.ran("short", 8.6, 1, count=50)
    said = words(await fetch(project), "verdict")
    assert "51 jobs done" in said
    assert "Last night : Finished." in said


async def test_the_evening_shows_the_night_to_come(project):
    night = Night(project, hours_ago=-1)
    night.node()
    night.ran("recalculate", -24, 600, count=30)
    night.waiting("recalculate", 5)
    night.forecast("fits", 2, 3)
    said = words(await fetch(project), "verdict")
    assert said.startswith(f"On time Ends about {night.clock(2)}")
    assert "Last night : Finished." in said


async def test_a_missed_deadline(project):
    night = Night(project, hours_ago=10)
    night.ran("recalculate", 0, 3500, count=9, every=3600)
    said = words(await fetch(project), "verdict")
    assert said.startswith(f"Missed the deadline 1 job unfinished at {night.clock(8)}.")
    assert f"The last ended at {night.clock(8.98)}. By the deadline: 8 jobs done" in said
