"""What is timed. Every contender builds the same circuit and gets the same numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class PhotonicRow:
    """A rectangular mesh, the inputs as phases, and a second mesh; photons on the even modes."""

    name: str
    modes: int
    photons: int
    space: str
    batch: int
    floor: float | None  # the speed-up that this row must not fall below
    inputs: int | None = None
    peers: tuple[str, ...] = ("merlin",)

    family = "photonic"

    @property
    def n_inputs(self) -> int:
        return self.inputs or self.modes

    @property
    def n_weights(self) -> int:
        return 2 * self.modes * (self.modes - 1)

    @property
    def input_state(self) -> list[int]:
        return [int(mode % 2 == 0 and mode < 2 * self.photons) for mode in range(self.modes)]

    def parts(self) -> list[tuple[str, int]]:
        """The circuit for a peer to build: ("bs" | "weight" | "input", top mode)."""
        tops = [top for column in range(self.modes) for top in range(column % 2, self.modes - 1, 2)]
        mesh = [(kind, top) for top in tops for kind in ("bs", "weight", "bs", "weight")]
        return [*mesh, *(("input", j % self.modes) for j in range(self.n_inputs)), *mesh]

    def tiny(self) -> "PhotonicRow":
        """A small row of the same kind, which loads a contender's code before it is measured."""
        return replace(self, modes=8, photons=4, batch=256, inputs=None)


@dataclass(frozen=True)
class QubitRow:
    """RY encoding, then circuit 6 of Sim et al. or four layers of RY, RZ and a ring of CNOTs.

    The output is the expectation of Z on each wire.
    """

    name: str
    wires: int
    layered: bool
    batch: int
    floor: float | None
    peers: tuple[str, ...] = ("tensorcircuit", "deepquantum", "pennylane", "lightning")

    family = "qubit"

    @property
    def n_inputs(self) -> int:
        return self.wires

    @property
    def n_weights(self) -> int:
        return sum(name != "cnot" for name, _ in self.gates())

    def gates(self) -> list[tuple[str, tuple[int, ...]]]:
        """What follows the encoding. Each rotation takes the next weight."""
        wires = range(self.wires)
        if self.layered:
            turns = [(name, (wire,)) for name in ("ry", "rz") for wire in wires]
            return 4 * (turns + [("cnot", (wire, (wire + 1) % self.wires)) for wire in wires])
        turns = [(name, (wire,)) for name in ("rx", "rz") for wire in wires]
        return turns + [("crx", (a, b)) for a in wires[::-1] for b in wires[::-1] if a != b] + turns

    def tiny(self) -> "QubitRow":
        return replace(self, wires=3, batch=2)


Row = PhotonicRow | QubitRow

_BOTH = ("merlin", "deepquantum")
ROWS: dict[str, Row] = {
    row.name: row
    for row in [
        PhotonicRow("6m3p-fock", 6, 3, "fock", 32, 30, inputs=4, peers=_BOTH),
        PhotonicRow("10m5p-unbunched", 10, 5, "unbunched", 64, 50, inputs=40, peers=_BOTH),
        PhotonicRow("12m6p-fock", 12, 6, "fock", 64, 30),
        PhotonicRow("16m8p-unbunched", 16, 8, "unbunched", 32, 50),
        PhotonicRow("14m7p-fock", 14, 7, "fock", 32, 30),
        PhotonicRow("20m10p-unbunched", 20, 10, "unbunched", 8, 30),
        PhotonicRow("24m12p-unbunched", 24, 12, "unbunched", 16, None, peers=()),
        QubitRow("4q-conv", 4, False, 1500, 10),
        QubitRow("9q-conv", 9, False, 4860, 15),
        QubitRow("4q-layered", 4, True, 32, 3),
        QubitRow("12q-layered", 12, True, 64, 50),
        QubitRow("16q-layered", 16, True, 16, 15),
        QubitRow("20q-layered", 20, True, 1, 8),
    ]
}


def numbers(row: Row) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and the weights."""
    generator = np.random.default_rng(0)
    x = generator.uniform(0, math.pi, (row.batch, row.n_inputs))
    return x.astype(np.float32), generator.uniform(0, math.tau, row.n_weights).astype(np.float32)
