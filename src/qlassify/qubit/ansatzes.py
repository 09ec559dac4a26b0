"""The 19 circuits of Sim, Johnson and Aspuru-Guzik (arXiv:1905.10876), for any number of wires."""

import math
from collections.abc import Callable, Iterator


def _block(reach: int) -> Callable[[int], list[tuple[int, ...]]]:
    def pairs(n: int) -> list[tuple[int, ...]]:
        controls = ((n - 1 - k * reach) % n for k in range(n // math.gcd(n, reach)))
        return [(control, (control + reach) % n) for control in controls if reach % n]

    return pairs


# Where a gate goes on n wires. Pairs are (control, target).
_PLACES: dict[str, Callable[[int], list[tuple[int, ...]]]] = {
    "": lambda n: [(i,) for i in range(n)],
    "inner": lambda n: [(i,) for i in range(1, n - 1)],
    "line": lambda n: [(i, i - 1) for i in range(n - 1, 0, -1)],
    "close": lambda n: [(n - 1, 0)] if n > 2 else [],
    "even": lambda n: [(i, i - 1) for i in range(1, n, 2)],
    "odd": lambda n: [(i, i - 1) for i in range(2, n, 2)],
    "all": lambda n: [(c, t) for c in reversed(range(n)) for t in reversed(range(n)) if c != t],
    "block1": _block(1),
    "block3": _block(3),
}

# One layer of each circuit. What stands before a bar comes once, ahead of all layers.
ANSATZES = {
    1: "RX RZ",
    2: "RX RZ CNOT:line",
    3: "RX RZ CRZ:line",
    4: "RX RZ CRX:line",
    5: "RX RZ CRZ:all RX RZ",
    6: "RX RZ CRX:all RX RZ",
    7: "RX RZ CRZ:even RX RZ CRZ:odd",
    8: "RX RZ CRX:even RX RZ CRX:odd",
    9: "H CZ:line RX",
    10: "RY | CZ:line CZ:close RY",
    11: "RY RZ CNOT:even RY:inner RZ:inner CNOT:odd",
    12: "RY RZ CZ:even RY:inner RZ:inner CZ:odd",
    13: "RY CRZ:block1 RY CRZ:block3",
    14: "RY CRX:block1 RY CRX:block3",
    15: "RY CNOT:block1 RY CNOT:block3",
    16: "RX RZ CRZ:even CRZ:odd",
    17: "RX RZ CRX:even CRX:odd",
    18: "RX RZ CRZ:block1",
    19: "RX RZ CRX:block1",
}


def ansatz_gates(number: int, wires: int, layers: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name and the wires of each gate, in order."""
    once, _, layer = ANSATZES[number].rpartition("|")
    for step in once.split() + layers * layer.split():
        name, _, places = step.partition(":")
        yield from ((name, on) for on in _PLACES[places](wires))
