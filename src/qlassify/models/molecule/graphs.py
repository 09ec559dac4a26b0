"""A message-passing network on molecular graphs."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from qlassify._utils.errors import require
from qlassify.data.molecules import REMEMBERED, molecule

# How many values each property of an atom can take. An element that training never saw is still
# known by its outer electrons.
_RANGES = {
    "element": 119,
    "electrons": 9,
    "bonds": 7,
    "hydrogens": 5,
    "charge": 5,
    "aromatic": 2,
    "ring": 9,
    "rings": 4,
}
_BOND_KINDS = 3  # single, aromatic, multiple


class Graphs(NamedTuple):
    """Several molecules as one graph."""

    atoms: Tensor  # (atoms, properties), as rows of an embedding
    senders: Tensor  # the atom at the start of each directed bond
    receivers: Tensor  # the atom at its end, times _BOND_KINDS, plus its kind
    owners: Tensor  # the molecule of each atom
    sizes: Tensor


@functools.lru_cache(4 * REMEMBERED)
def _graph(smiles: str) -> tuple[np.ndarray, np.ndarray]:
    found, table = molecule(smiles), require("rdkit.Chem", "molecules").GetPeriodicTable()
    rings, atoms = found.GetRingInfo(), []
    for i in range(found.GetNumAtoms()):
        atom = found.GetAtomWithIdx(i)
        number, charge = atom.GetAtomicNum(), atom.GetFormalCharge() + 2
        own = number, table.GetNOuterElecs(number), atom.GetDegree(), atom.GetTotalNumHs(), charge
        atoms.append((*own, atom.GetIsAromatic(), rings.MinAtomRingSize(i), rings.NumAtomRings(i)))
    bonds = [
        (
            bond.GetBeginAtomIdx(),
            bond.GetEndAtomIdx(),
            {1: 0, 1.5: 1}.get(bond.GetBondTypeAsDouble(), 2),
        )
        for bond in found.GetBonds()
    ]
    ranges, one_way = np.array(list(_RANGES.values())), np.array(bonds, np.int16).reshape(-1, 3)
    rows = np.clip(atoms, 0, ranges - 1) + ranges.cumsum() - ranges
    return rows.astype(np.int16), np.vstack([one_way, one_way[:, [1, 0, 2]]])


def join(smiles: Sequence[str]) -> Graphs:
    """The graphs of valid SMILES."""
    atoms, bonds = zip(*map(_graph, smiles), strict=True)
    sizes = np.array([len(rows) for rows in atoms])
    first, edges = (
        np.repeat(sizes.cumsum() - sizes, [len(rows) for rows in bonds]),
        np.concatenate(bonds),
    )
    receivers, owners = (
        (edges[:, 1] + first) * _BOND_KINDS + edges[:, 2],
        np.repeat(np.arange(len(sizes)), sizes),
    )
    arrays = np.concatenate(atoms).astype(np.int64), edges[:, 0] + first, receivers, owners, sizes
    return Graphs(*map(torch.from_numpy, arrays))


class GraphNetwork(nn.Module):
    """Atoms pass messages along bonds; the molecule is then their mean and their soft maximum.

    With `gates`, so many shares of the features each have a learned weight on every atom in the
    mean, so that a long side chain need not dilute the part that matters.
    """

    def __init__(self, outputs: int, width: int = 48, steps: int = 6, gates: int = 0) -> None:
        super().__init__()
        self.outputs, self.width, self.steps, self.gates = outputs, width, steps, gates
        self.embed = nn.EmbeddingBag(sum(_RANGES.values()), width)
        nn.init.zeros_(self.embed.weight[: _RANGES["element"]])  # so an unseen one adds no noise
        self.updates = nn.ModuleList(
            nn.Sequential(
                nn.Linear((1 + _BOND_KINDS) * width, width, bias=False),
                nn.BatchNorm1d(width),
                nn.ReLU(True),
            )
            for _ in range(steps)
        )
        self.peaks = nn.Linear(width, width)
        self.head = nn.Sequential(nn.Linear(2 * width, 128), nn.SiLU(), nn.Linear(128, outputs))
        self.gate = nn.Linear(width, gates) if gates else None

    def forward(self, graphs: Graphs) -> Tensor:
        atoms, senders, receivers, owners, sizes = (
            part.to(self.peaks.bias.device) for part in graphs
        )
        h = self.embed(atoms)
        for update in self.updates:
            inbox = h.new_zeros(_BOND_KINDS * len(h), h.shape[1]).index_add_(
                0, receivers, h.index_select(0, senders)
            )
            h = h + update(torch.cat([h, inbox.view(len(h), -1)], dim=1))

        def summed(values: Tensor) -> Tensor:
            return values.new_zeros(len(sizes), *values.shape[1:]).index_add_(0, owners, values)

        if self.gate is None:
            mean = summed(h) / sizes[:, None]
        else:
            weights = self.gate(h).sigmoid()[:, :, None]
            shares = summed(weights * h.view(len(h), self.gates, -1))
            mean = (shares / (summed(weights) + 1e-3)).flatten(1)
        peaks = summed(self.peaks(h).clamp(max=20).exp())
        return self.head(torch.cat([mean, (peaks + 1e-6).log()], dim=1))

    def mixers(self) -> list[nn.Parameter]:
        """The matrix of each step."""
        return [weight for weight in self.updates.parameters() if weight.ndim == 2]
