"""What must hold of the graphs, judged from the steps as they were made, and from what their jobs read and wrote."""

from functools import cache

from tests.chaos.tasks import CELL_TASKS, checksum, inputs_of

_STUCK = ("missing", "failed", "cancelled", "uncertain")


class Survey:
    """The jobs and their cells, once nothing moves."""

    def __init__(self, cluster):
        jobs = cluster.execute(
            """select key, state::text, waits_for::text, generation, error, id in (select lanes.stale_jobs()) as stale
               from lanes.jobs where task = any(%s)""",
            [list(CELL_TASKS)],
        )
        self.jobs = {job.key: job for job in jobs}
        self.cells = {cell.name: cell for cell in cluster.execute("select * from cells")}
        self.stale = {job.key for job in jobs if job.stale}

    def __str__(self):
        return f"{len(self.named('waiting')):,} were waiting and {len(self.stale):,} stale"

    def state(self, name):
        return self.jobs[name].state if name in self.jobs else "missing"

    def named(self, state):
        return [name for name, job in self.jobs.items() if job.state == state]


def none_began_early(soak):
    graphs = soak.graphs

    @cache
    def may_have_stuck(name):
        step = graphs.steps[name]
        own = name in graphs.were_stuck or step["fails"] == "for good"
        return own or any(map(may_have_stuck, inputs_of(step)))

    for name, generation, attempt, moment, seen in soak.cluster.records("starts"):
        step = graphs.steps[name]
        needed = dict.fromkeys(inputs_of(step), 1)
        for reached, floor in graphs.floors[name]:
            if (generation, attempt) > reached:
                needed |= {other: max(least, needed[other]) for other, least in floor.items()}
        unseen = {other for other, least in needed.items() if seen.get(other, 0) < least}
        # A later generation has an at_latest only if its parent gave it one anew.
        is_late = step["at_latest"] and moment >= step["at_latest"] and (generation == 1 or step["parent"])
        for chain in step["upstream"]:
            if is_late or (step["allow_failed"] and any(map(may_have_stuck, chain))):
                unseen.difference_update(chain)
        if unseen:
            yield f"{name}, generation {generation}, attempt {attempt} needed {needed} and saw {seen}"


def none_left_waiting(soak):
    for survey in soak.surveys:
        is_stuck = _stuck_in(survey, soak.graphs.steps)
        unfinished = survey.named("waiting") + survey.named("running")
        yield from (survey.jobs[name] for name in unfinished if not is_stuck(name))


def _stuck_in(survey, steps):
    def end_of(chain):
        return next((name for name in chain if survey.state(name) != "done"), chain[-1])

    def is_stuck(name, path=()):
        if (state := survey.state(name)) != "waiting" or name in path:
            return state in _STUCK
        step = steps[name]
        # A rerun keeps a child behind its parent.
        causes = [*map(end_of, step["upstream"]), *filter(None, [step["parent"]])]
        return not step["allow_failed"] and any(is_stuck(cause, (*path, name)) for cause in causes)

    return is_stuck


def values_fresh_or_stale(soak):
    for survey in soak.surveys:
        yield from (_describe(survey, name) for name in _wrong(survey, soak.graphs.steps) - survey.stale)


def _wrong(survey, steps):
    """The done jobs whose values are not what their upstream jobs' final values give."""

    @cache
    def final_value(name):
        step, inputs = steps[name], dict(survey.cells[name].inputs)
        for chain in [*step["upstream"], [step["parent"]]]:
            # A job has no final value until it and its joins are done, so what was read of it stands.
            if all(survey.state(other) == "done" for other in chain):
                inputs |= {other: final_value(other) for other in chain}
        return checksum(name, survey.jobs[name].generation, inputs)

    return {name for name in survey.named("done") if survey.cells[name].value != final_value(name)}


def _describe(survey, name):
    read = survey.cells[name].inputs
    changed = [other for other, value in read.items() if survey.cells[other].value != value]
    return f"{name}, generation {survey.jobs[name].generation}, read {list(read)}, of which {changed} changed"


def all_agree_in_the_end(soak):
    graphs, last = soak.graphs, soak.surveys[-1]
    yield from (f"{job} was refused" for job in graphs.refused)
    for name in graphs.steps.keys() - graphs.in_cycles - graphs.behind_cycles:
        if last.state(name) != "done":
            yield last.jobs.get(name, f"{name} is missing")
    yield from (f"{name} is still stale" for name in last.stale)
    yield from (_describe(last, name) for name in _wrong(last, graphs.steps))


def cycles_failed(soak):
    last = soak.surveys[-1]
    for job in map(last.jobs.get, soak.graphs.in_cycles):
        if job.state != "failed" or not all(word in (job.error or "") for word in ("cycle", job.key)):
            yield job


CHECKS = {
    "no job began before its upstream jobs' writes were visible, unless it asked to": none_began_early,
    "no job was left waiting unless something upstream blocked it": none_left_waiting,
    "each final value follows from its upstream jobs' final values, or is listed as stale": values_fresh_or_stale,
    "after the retries and a last rerun --stale, every graph is done and all values agree": all_agree_in_the_end,
    "the jobs of each cycle failed, with its path": cycles_failed,
}
