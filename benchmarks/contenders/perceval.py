"""Perceval's compiled SLOS, one row at a time. It has no gradients."""

import itertools

import numpy as np
import perceval

from benchmarks.rows import PhotonicRow


class Slos:
    """Each mesh is multiplied out beforehand, so only the inputs and SLOS are timed."""

    def __init__(self, row: PhotonicRow, weights: np.ndarray):
        values, self.row, self.meshes = iter(weights.tolist()), row, []
        for is_input, parts in itertools.groupby(row.parts(), lambda part: part[0] == "input"):
            if not is_input:
                matrix = np.eye(row.modes, dtype=complex)
                for kind, mode in parts:
                    if kind == "bs":
                        matrix[mode : mode + 2] = (
                            [[1, 1j], [1j, 1]] @ matrix[mode : mode + 2] / 2**0.5
                        )
                    else:
                        matrix[mode] *= np.exp(1j * next(values))
                self.meshes.append(matrix)
        self.backend = perceval.BackendFactory.get_backend("SLOS")

    def load(self, x: np.ndarray) -> None:
        self.phases = np.exp(
            1j * np.pad(x.astype(float), [(0, 0), (0, self.row.modes - x.shape[1])])
        )

    def forward(self) -> np.ndarray:
        rows = []
        for phases in self.phases:
            self.backend.set_circuit(
                perceval.Unitary(perceval.Matrix(self.meshes[1] * phases @ self.meshes[0]))
            )
            rows.append(self.backend.all_prob(perceval.BasicState(self.row.input_state)))
        return np.array(rows)


build = Slos
