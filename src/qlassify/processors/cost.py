"""What a run costs, and the cap on it."""

import logging
from dataclasses import dataclass

from qlassify.processors.faults import DeviceError

_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}


@dataclass(frozen=True)
class Cost:
    """What some work asks of a processor.

    Attributes:
        jobs: How many jobs it takes, if none fails and rows take the time that is expected.
        shots: The most shots that those jobs can use.
        seconds: The expected time on a quantum processor, without its queue.
    """

    jobs: int = 0
    shots: int = 0
    seconds: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.jobs + other.jobs, self.shots + other.shots, self.seconds + other.seconds)

    def __str__(self) -> str:
        jobs = f"{self.jobs:,} job{'s' * (self.jobs != 1)}"
        unit, length = next((p for p in _UNITS.items() if self.seconds >= 2 * p[1]), ("seconds", 1))
        time = f"{self.seconds / length:,.{int(self.seconds < 10 * length)}f} {unit}"
        return (
            f"{jobs} of up to {self.shots:,} shots in all, about {time} of quantum processor time"
        )


class Budget:
    """The shots that one call of `run_on` may spend, over all its layers and all their calls."""

    def __init__(self, limit: int | None) -> None:
        self.limit, self.spent = limit, 0

    def announce(self, where: str, cost: Cost) -> None:
        """Say what is about to be sent, unless it would pass the limit."""
        self._check(cost.shots)
        if self.limit is not None and cost.jobs:
            left = self.limit - self.spent - cost.shots
            logging.getLogger("qlassify").warning(
                f"Sending {cost}, to {where}; {left:,} of max_shots will be left."
            )

    def charge(self, shots: int) -> None:
        """Count shots as spent."""
        self._check(shots)
        self.spent += shots

    def refund(self, shots: int) -> None:
        """Take back the charge for shots that were never run."""
        self.spent -= shots

    def _check(self, shots: int) -> None:
        if self.limit is not None and self.spent + shots > self.limit:
            raise DeviceError(
                f"The next jobs need up to {shots:,} shots, but only {self.limit - self.spent:,} "
                f"of max_shots={self.limit:,} are left, so they were not sent."
            )
