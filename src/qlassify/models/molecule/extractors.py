"""Networks that learn a few features from SMILES. Each is a scikit-learn transformer."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from qlassify._utils.errors import check_int
from qlassify._utils.precision import widest
from qlassify._utils.seeds import seeded
from qlassify.data.encoders.fingerprints import MoleculeEncoder
from qlassify.data.encoders.table import TableEncoder
from qlassify.data.molecules import molecules
from qlassify.data.targets import find_classes, to_labels
from qlassify.models.molecule.graphs import GraphNetwork, join
from qlassify.training.inference import run_in_batches
from qlassify.training.loop import History, Recipe, Watch, train
from qlassify.training.objectives import Batch, Step

_AT_ONCE = 256


@dataclass(kw_only=True, eq=False, repr=False)
class _Extractor(MoleculeEncoder):
    bins: Sequence[float] | None = None
    epochs: int | None = None
    device: str = "cpu"
    random_state: int | np.random.RandomState | None = None

    def fit(self, X: Any, y: Any, watch: Watch | None = None, sample_weight: Any = None) -> Self:
        """Learn from labels or, with `bins`, from the numbers behind them."""
        labels, kept = to_labels(y, self.bins, None)
        smiles = self._spellings(X)[kept]
        values = None if self.bins is None else np.asarray(y, float).ravel()[kept]
        seed = int(check_random_state(self.random_state).randint(2**31))
        watch = replace(
            watch or Watch(), held_out=None, identity=f"{self!r} {seed} {self.hashes(smiles).sum()}"
        )
        weights = None
        if sample_weight is not None:
            weights = torch.as_tensor(np.asarray(sample_weight, np.float32)[kept])
            weights = weights / weights.mean()
        with seeded(seed, self.device), torch.enable_grad():
            self._train(smiles, torch.as_tensor(find_classes(labels)[1]), values, weights, watch)
        self.network_: nn.Module = self.network_.eval()
        self.scaler_ = TableEncoder().fit(self._features(smiles))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The standardised features: (rows, features)."""
        check_is_fitted(self, "scaler_")
        smiles = self._spellings(X)
        return (
            self.scaler_.transform(self._features(smiles))
            if len(smiles)
            else np.empty((0, *self.shape))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scaler_.shape

    def _features(self, smiles: np.ndarray) -> np.ndarray:
        # In float64, so that a molecule's neighbours in the batch do not show in its answer.
        network = copy.deepcopy(self.network_).to(self.device, widest(self.device)).eval()
        with torch.no_grad():
            pieces = [
                self._run(network, smiles[i : i + _AT_ONCE])
                for i in range(0, len(smiles), _AT_ONCE)
            ]
        return torch.cat(pieces).numpy(force=True)

    def _spellings(self, X: Any) -> np.ndarray:
        return np.array(molecules(X), object)

    def _train(
        self,
        smiles: np.ndarray,
        y: Tensor,
        values: np.ndarray | None,
        weights: Tensor | None,
        watch: Watch,
    ) -> None:
        raise NotImplementedError

    def _run(self, network: Any, smiles: np.ndarray) -> Tensor:
        raise NotImplementedError


class GraphExtractor(_Extractor, name="graph-extractor"):
    """A graph network's estimates: of the number and each bin edge's side, or else of each class.

    Any spelling of a molecule gives the same features.

    Args:
        bins: If `y` is numeric, the edges that cut it into classes.
        epochs: By default as many as fit in about two minutes of one core, from 8 to 100.
    """

    def _train(
        self,
        smiles: np.ndarray,
        y: Tensor,
        values: np.ndarray | None,
        weights: Tensor | None,
        watch: Watch,
    ) -> None:
        targets = 2 * nn.functional.one_hot(y).float() - 1
        targets = targets[:, 1:] if targets.shape[1] == 2 else targets
        if values is not None and self.bins is not None:
            sides = np.tanh((values[:, None] - self.bins[1:-1]) / values.std() * 1.5)
            targets = torch.as_tensor(
                np.column_stack([(values - values.mean()) / values.std(), sides])
            ).float()
        self.network_ = graph_network = GraphNetwork(targets.shape[1], gates=4).to(self.device)

        def objective(network: nn.Module, batch: Batch) -> Step:
            estimates = self._run(network, smiles[batch.x.numpy()])
            errors = nn.functional.smooth_l1_loss(
                estimates.cpu(), batch.y, reduction="none", beta=0.2
            )
            return batch.mean(errors.mean(1)), estimates

        epochs = self.epochs or min(max(8, 300_000 // len(smiles)), 100)
        recipe = Recipe(epochs, 48, 0.004, 0.25, muon=graph_network.mixers(), objective=objective)
        train(self.network_, torch.arange(len(smiles)), targets, recipe, watch, weights)

    def _run(self, network: Any, smiles: np.ndarray) -> Tensor:
        return network(join(smiles))  # type: ignore[arg-type]


class Recurrent(nn.Module):
    """From the symbols of a SMILES, through `width` features, to logits."""

    def __init__(self, symbols: int, width: int, classes: int) -> None:
        super().__init__()
        self.symbols, self.width, self.classes = symbols, width, classes
        self.embed = nn.Embedding(symbols + 1, 15, padding_idx=0)
        self.lstm = nn.LSTM(15, 20, batch_first=True, bidirectional=True)
        self.features = nn.Sequential(
            nn.Linear(40, 20), nn.Flatten(), nn.Linear(20 * _LENGTH, width), nn.Tanh()
        )
        self.head = nn.Sequential(
            nn.Linear(width, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, classes)
        )

    def extract(self, tokens: Tensor) -> Tensor:
        return self.features(self.lstm(self.embed(tokens))[0])

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.extract(tokens))


_LENGTH, _PATIENCE, _STARTS = 139, 15, 3


@dataclass(kw_only=True, eq=False, repr=False)
class LSTMExtractor(_Extractor, name="lstm-extractor"):
    """The polymer study's bidirectional LSTM on characters, which learns from the classes alone.

    A SMILES of more than 139 characters is read in pieces, whose features are averaged. A character
    that training never saw counts as padding.

    Args:
        features: The width of its bottleneck. Two are extended by their squares to four.
        epochs: At most this many, by default 100. It stops once a ninth of the rows, held back,
            has not improved for 15. If it then gives them all one class, it starts afresh, up to twice.
    """

    features: int = 2

    def transform(self, X: Any) -> np.ndarray:
        """The standardised features: (rows, features). Two features come with their squares."""
        x = super().transform(X)[:, : self.features]
        return np.hstack([x, x**2]) if self.features == 2 else x

    @property
    def shape(self) -> tuple[int, ...]:
        return (4 if self.features == 2 else self.features,)

    def _spellings(self, X: Any) -> np.ndarray:
        molecules(X)  # only checks them: this network reads the text as it was written
        return np.char.strip(np.ravel(np.asarray(X, str))).astype(object)

    def _tokens(self, smiles: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each piece's symbols, and the row that it belongs to."""
        numbers = {symbol: i + 1 for i, symbol in enumerate(self.symbols_)}
        pieces = [
            (row, s[i : i + _LENGTH])
            for row, s in enumerate(smiles)
            for i in range(0, len(s), _LENGTH)
        ]
        tokens = [
            [numbers.get(symbol, 0) for symbol in text.ljust(_LENGTH, "\0")] for _, text in pieces
        ]
        return torch.tensor(tokens, device=self.device), torch.tensor(
            [row for row, _ in pieces], device=self.device
        )

    def _train(
        self,
        smiles: np.ndarray,
        y: Tensor,
        values: np.ndarray | None,
        weights: Tensor | None,
        watch: Watch,
    ) -> None:
        self.symbols_, width = (
            "".join(sorted(set("".join(smiles)))),
            check_int("features", self.features, 1, 64),
        )
        classes = int(y.max()) + 1
        tokens, rows = self._tokens(smiles)
        y = y.to(rows.device)[rows]
        weights = None if weights is None else weights.to(rows.device)[rows]
        for _ in range(_STARTS):
            self.network_ = Recurrent(len(self.symbols_), width, classes).to(self.device)
            held = (torch.randperm(len(smiles)) % 9 == 0).to(rows.device)[rows]
            if not self._dies(tokens, y, weights, held, replace(watch, checkpoint=None)):
                break

    def _dies(
        self, tokens: Tensor, y: Tensor, weights: Tensor | None, held: Tensor, watch: Watch
    ) -> bool:
        """Train to the best epoch on the `held` rows. True if it stalled on one class for all."""
        network, losses, best = self.network_, list[float](), dict[str, Tensor]()

        def stalled(history: History) -> bool:
            logits = run_in_batches(network, tokens[held])
            losses.append(nn.functional.cross_entropy(logits, y[held]).item())
            if losses[-1] == min(losses):
                best.update(copy.deepcopy(network.state_dict()))
            return len(losses) - int(np.argmin(losses)) > _PATIENCE

        recipe = Recipe(self.epochs or 100, 32, 0.001, optimizer="adam", final_rate=1, stop=stalled)
        weights = None if weights is None else weights[~held]
        train(network, tokens[~held], y[~held], recipe, watch, weights)
        network.load_state_dict(best)
        answers = run_in_batches(network, tokens[held]).argmax(1)
        return len(losses) < recipe.epochs and len(answers.unique()) == 1

    def _run(self, network: Any, smiles: np.ndarray) -> Tensor:
        tokens, rows = self._tokens(smiles)
        features = network.extract(tokens)
        return (
            features.new_zeros(len(smiles), self.features).index_add_(0, rows, features)
            / rows.bincount()[:, None]
        )

    def _head_probabilities(self, X: Any) -> np.ndarray:
        """What the head that it was trained through makes of the features."""
        head: Any = self.network_.head
        x = torch.as_tensor(self._features(self._spellings(X))).to(head[0].weight)
        return run_in_batches(head, x).double().softmax(1).numpy(force=True)


@dataclass(kw_only=True, eq=False, repr=False)
class LSTMClassifier(ClassifierMixin, BaseEstimator):
    """`LSTMExtractor` with its own head, as a classical model. Its settings are `polymer`'s."""

    features: int = 2
    extractor_epochs: int | str | None = None
    device: str = "cpu"
    random_state: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        epochs = self.extractor_epochs if isinstance(self.extractor_epochs, int) else None
        self.classes_ = find_classes(np.asarray(y))[0]
        self.extractor_ = LSTMExtractor(
            features=self.features,
            epochs=epochs,
            device=self.device,
            random_state=self.random_state,
        ).fit(X, y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.extractor_._head_probabilities(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The most probable classes."""
        return self.classes_[probabilities.argmax(1)]
