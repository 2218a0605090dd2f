"""What a node was started to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    # End when nothing that this node can run is left.
    drain: bool = False
    # Run only the jobs of this backfill.
    backfill: int | None = None
    # Run only the sample of `lanes measure`.
    measure: bool = False

    @property
    def serves_the_night(self) -> bool:
        return self.backfill is None and not self.measure
