"""Turns every row into a job, before any is enqueued."""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgspec

from lanes.intake.columns import ABSENT
from lanes.intake.layout import Layout
from lanes.intake.lines import BadInput
from lanes.intake.sources import Source
from lanes.intake.spool import Spool
from lanes.model.errors import InvalidJob
from lanes.model.job import Job

_MOST_FAULTS = 10


@dataclass(frozen=True)
class Checked:
    """The jobs of one input. `digest` is the same for inputs that give the same arguments in the same order."""

    source: str
    digest: str
    spool: Spool[bytes]

    def __len__(self) -> int:
        return len(self.spool)

    def batches(self) -> Iterator[list[Job]]:
        decode = msgspec.json.Decoder(Job).decode
        for batch in self.spool.batches():
            yield [decode(job) for job in batch]


def check_rows(source: Source, layout: Layout) -> Checked:
    jobs, digest, encode = Spool[bytes](), hashlib.sha256(), msgspec.json.Encoder().encode
    faults: list[str] = []
    with closing(Spool[tuple[int, list[object]]]()) as rows:
        for number, cells, length in source.rows:
            for column, cell in zip(layout.columns, cells, strict=True):
                column.study(cell)
            rows.add((number, cells), length)
        for number, cells in rows:
            try:
                job = _make_job(layout, cells)
            except BadInput as error:
                faults.append(f"{source.where} {number}{error}")
                if len(faults) == _MOST_FAULTS:
                    faults.append("The rows after this were not checked.")
                    break
            else:
                digest.update(job.args)
                encoded = encode(job)
                jobs.add(encoded, len(encoded))
    if faults:
        jobs.close()
        raise BadInput("\n".join([*faults, "Nothing was enqueued."]))
    return Checked(source.name, digest.hexdigest(), jobs)


def _make_job(layout: Layout, cells: list[object]) -> Job:
    arguments: dict[str, Any] = dict(layout.fixed)
    for place, column in enumerate(layout.columns):
        try:
            if (value := column.read(cells[place])) is not ABSENT:
                arguments[column.name] = value
        except ValueError as error:
            raise BadInput(f", {_column(layout, place)}: {error}.") from None
    try:
        return layout.task.job(**arguments)
    except InvalidJob as error:
        named = [n for n, column in enumerate(layout.columns) if f"argument {column.name}:" in str(error)]
        raise BadInput(f", {_column(layout, named[0])}: {error}" if named else f": {error}") from None


def _column(layout: Layout, index: int) -> str:
    place, heading = layout.places[index], layout.headings[index]
    return f"column {heading}" if place is None else f"column {place + 1} ({heading})"
