"""Seeded random graphs. A step is one job's arguments, and all that the checks know of it."""

import itertools
import time

_TASKS = {"async_cell": 5, "cell": 2, "locked_cell": 1}
_DECLARED = "declared_cell"


def chain_of(step):
    """Its name, and those of the joins that stand for it."""
    return [step["name"], *(chain_of(step["join"]) if step["join"] else [])]


def walk(steps):
    """These, and all that they return or bring in."""
    for step in steps:
        yield step
        yield from walk([*step["parts"], *step["follow_ups"], *step["brings"], *filter(None, [step["join"]])])


class Shaper:
    """Makes the steps of one graph."""

    def __init__(self, number, chance):
        self._chance = chance
        self._names = (f"{number}.{place}" for place in itertools.count())

    def graph(self, earlier=(), parent=None):
        """Each step waits for some before it, which may be of an `earlier` graph."""
        chance, steps = self._chance, []
        for _ in range(chance.randint(3, 12)):
            near = [*earlier, *steps][-5:]
            upstream = chance.sample(near, min(len(near), chance.choice([0, 1, 1, 2, 3])))
            if chance.random() < 0.15:
                step = self._declared(upstream, parent)
            else:
                step = self._maybe_split(self.step(upstream, parent), depth=0)
            if step["upstream"]:
                step["allow_failed"] = chance.random() < 0.15
                if chance.random() < 0.1:
                    step["at_latest"] = round(time.time() + chance.uniform(0, 1.5), 3)
            steps.append(step)
        return steps

    def planner(self, earlier):
        """It returns a graph."""
        step = self.step()
        return step | {"follow_ups": self.graph(earlier, parent=step["name"])}

    def cycle(self):
        """The steps of a cycle, and two that wait for it, of which the second allows failures."""
        ring = [self.step() for _ in range(self._chance.randint(1, 4))]
        for step, before in zip(ring, [ring[-1], *ring], strict=False):
            step["upstream"] = [chain_of(before)]
        blocked = self.step(ring[:1])
        return ring, blocked, self.step([blocked]) | {"allow_failed": True}

    def step(self, upstream=(), parent=None, task=None):
        chance = self._chance
        return {
            "name": f"{task or chance.choices(list(_TASKS), _TASKS.values())[0]} {next(self._names)}",
            "upstream": [chain_of(other) for other in upstream],
            "parent": parent,
            "seconds": chance.choice([0, 0, 0, 0.01, 0.03, 0.15]),
            "priority": chance.choice([0, 1, 1, 2]),
            # In the first attempt of each generation.
            "fails": chance.choices([None, "once", "for good"], [92, 5, 3])[0],
            "allow_failed": False,
            "at_latest": None,
            "parts": [],
            "join": None,
            "follow_ups": [],
            # The upstream jobs that only its task's `after=` enqueues.
            "brings": [],
        }

    def _declared(self, upstream, parent):
        brings = [self._declared([], None)] if self._chance.random() < 0.4 else []
        return self.step([*upstream, *brings], parent, _DECLARED) | {"brings": brings}

    def _maybe_split(self, step, depth):
        chance, name = self._chance, step["name"]
        if chance.random() >= (0.12, 0.25, 0)[depth]:
            return step
        parts = [self._maybe_split(self.step(parent=name), depth + 1) for _ in range(chance.randint(0, 3))]
        join = self.step(parts, name) | {"allow_failed": chance.random() < 0.2}
        return step | {"parts": parts, "join": self._maybe_split(join, depth + 1)}
