"""The one estimator. Which `Model` it holds is all that tells one classifier from another."""

import dataclasses
import logging
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from qlassify._utils.errors import InputError, check_choice
from qlassify._utils.identity import digest
from qlassify._utils.precision import widest
from qlassify._utils.seeds import seeded
from qlassify._utils.stored import Stored, is_fitted_name
from qlassify._utils.threads import one_thread
from qlassify.data.examples import Examples
from qlassify.data.modalities import MODALITIES, Modality, recognise
from qlassify.data.targets import to_labels
from qlassify.estimators.fitting import Fitting
from qlassify.estimators.layers import Noise, check_noise, count_parameters
from qlassify.estimators.model import Model
from qlassify.estimators.settings import AUTO, Settings
from qlassify.estimators.task import Task
from qlassify.estimators.tuning import tune
from qlassify.estimators.weights import class_weighted, sample_weighted
from qlassify.nn.scale import Scale
from qlassify.training.inference import last_features, run_in_batches
from qlassify.training.loop import Watch

_SHARED = """\
    preset: "default", or "paper" for a model that follows a published study.
    noise: A `photonic.Noise` or `qubit.Noise` to train and predict under, or a dict of changes
        to the circuit's own. A classical model has no circuit for it to act on.
    class_weight: "balanced", or a dict of factors on the weights of each class's rows.
    bins: Edges that cut a numeric target into classes (low, high]. Rows outside are left out.
    labels: A name for each bin.
    device: The PyTorch device to train and predict on.
    random_state: The same seed gives the same model.

Attributes:
    classes_: The classes, in the order of `predict_proba`'s columns.
    settings_: Every setting as it was used, after tuning.
    encoder_: The fitted preprocessing.
    network_: The trained `nn.Module`, from encoded rows to one logit a class.
    history_: The loss and accuracy of each epoch.
    replacements_: For a classical twin, what replaced what.
"""


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, Stored):
    """A scikit-learn classifier around a PyTorch network. `estimator_class` gives it a model."""

    preset: str = "default"
    noise: Noise | None = None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None
    bins: Sequence[float] | None = None
    labels: Sequence[Any] | None = None
    device: str = "cpu"
    random_state: int | np.random.RandomState | None = None

    model: ClassVar[Model[Any]]

    if TYPE_CHECKING:  # each model adds its settings

        def __init__(self, *objects: Any, **settings: Any) -> None: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        watch: Watch | None = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Choose the settings that were not given, on these rows alone, then train from scratch.

        Args:
            sample_weight: How much each row counts.
            watch: Asks for progress, held-out curves or checkpoints.
            groups: A value for each row; tuning never parts rows that share one. By default a
                table's named column of repeated IDs gives them, and is no feature; "none" takes
                the table as it is.
        """
        if isinstance(sample_weight, Watch):
            sample_weight, watch = None, sample_weight
        for name in list(filter(is_fitted_name, vars(self))):
            delattr(self, name)
        chosen, watch = self.chosen_settings(), watch or Watch()
        fitting = self._fitting(X, y, sample_weight, groups, watch)
        s, task, decision = tune(fitting, chosen, self.given_settings(), self.class_weight is None)
        examples, encoder = fitting.examples, fitting.encoded(s).encoder
        self.modality_, self.column_ = examples.modality.name, examples.modality.column(X)
        self.target_name_ = y.name if isinstance(getattr(y, "name", None), str) else None
        self.classes_, self.seen_ = examples.classes, np.unique(encoder.hashes(examples.X))
        self.settings_, self.seed_ = s.values(), fitting.seed
        self.encoder_, self.decision_ = encoder, decision
        # An encoder that trains has the checkpoint to itself.
        checkpoint = None if self.model.reserve else watch.checkpoint
        identity = digest([self.name, s, self.noise, self.seed_]) if checkpoint else ""
        watch = replace(
            watch, held_out=self._encoded(watch), checkpoint=checkpoint, identity=identity
        )
        network, dtype, self.history_, self.replacements_, _ = fitting.trained(
            task, s, watch, vars(self).get("_connect")
        )
        self.precision_, self.network_ = torch.finfo(dtype).bits, network
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class: (rows, classes). A row with `problems` gets NaN."""
        X = self._rows(X)
        usable = self.modality.problems(X) == ""
        probabilities = np.full((len(X), len(self.classes_)), np.nan)
        logits = self._run(_logits, X if usable.all() else X[usable])
        probabilities[usable] = self.decision_.probabilities(logits.astype(float))
        return probabilities

    def problems(self, X: Any) -> np.ndarray:
        """Why each row cannot be used, or "" if it can. Only an invalid SMILES has a reason."""
        modality, rows = self._recognised(X)
        return modality.problems(rows)

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row, as `decide` chooses it, or None for a row with `problems`."""
        return self.decide(self.predict_proba(X))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The most probable classes or, under balanced accuracy, the most probable for their size."""
        labels = self.classes_[self.decision_.codes(probabilities)]
        unusable = np.isnan(probabilities[:, 0])
        return np.where(unusable, np.array(None), labels) if unusable.any() else labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With `bins`, `y` is numeric, and rows outside them are left out."""
        labels, kept = to_labels(y, self.bins, self.labels)
        weights = None if sample_weight is None else np.asarray(sample_weight)[kept]
        check_consistent_length(predicted := self.predict(X), kept)
        return float(np.average(predicted[kept] == labels, weights=weights))

    def embed(self, X: Any) -> np.ndarray:
        """The learned features that the network's last module reads: (rows, features)."""
        return self._run(last_features, self._rows(X))

    def input_scales(self) -> list[float]:
        """The factor that was learned for each input of the circuit, if the model has any."""
        scales = (m.weight for m in self.network_.modules() if isinstance(m, Scale))
        return next((weight.tolist() for weight in scales if weight.requires_grad), [])

    def was_trained_on(self, X: Any) -> np.ndarray:
        """Whether each row's features are those of a training row."""
        rows = self._rows(X)
        return np.isin(self.encoder_.hashes(rows), self.seen_)

    def chosen_settings(self, given: Mapping[str, Any] | None = None) -> Settings:
        """The checked settings as `fit` starts from them: its own or those given, and the preset's."""
        kind = self.model.settings
        check_choice(f"The preset of {self.name}", self.preset, kind.presets())
        check_noise(self.noise)
        if given is None:
            given = {k: v for k in kind.declared() if (v := getattr(self, k)) is not None}
        return kind.chosen(self.preset, given, **{k: getattr(self, k) for k in _objects(kind)})

    def given_settings(self) -> list[str]:
        """The names of those that the user has set, which tuning leaves alone."""
        return [k for k in self.model.settings.declared() if getattr(self, k) not in (None, AUTO)]

    def draft(self, X: Any, y: Any) -> nn.Module:
        """The untrained network that `fit` would start from on such rows, with no control."""
        fitting, s = self._fitting(X, y, None, "none", Watch()), self.chosen_settings()
        if self.model.reserve:  # its encoder takes long to fit, and gives a few numbers
            task = Task(
                torch.zeros(len(codes := fitting.examples.codes), 1), codes, codes.max() + 1, codes
            )
        else:
            task = fitting.encoded(s).task
        with seeded(0):
            network = self.model.network(task.shape, task.classes, s.resolved(task))
            if "network" in _objects(type(s)):  # for its digest to cover all that `forward` reads
                rows = task.x[:8].to(next(network.parameters(), task.x))
                with one_thread():
                    network.register_buffer("_answers", _logits(network, rows), persistent=False)
        return network

    def use_processor(self, connect: Callable[[nn.Module], None]) -> None:
        """From now on, train and predict on the processor. `run_on` calls this on a copy."""
        if self.model.controls == ():
            raise InputError(f"{self.name} is classical, so it has nothing to run on a processor.")
        self._connect = connect
        if hasattr(self, "network_"):
            connect(self.network_)

    @property
    def modality(self) -> Modality:
        """The kind of data that it was fitted on."""
        return MODALITIES[self.modality_]

    @property
    def dtype(self) -> torch.dtype:
        """The precision of its network."""
        return torch.float64 if self.precision_ == 64 else torch.float32

    @property
    def n_features_in_(self) -> int:
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.encoder_.feature_names_in_

    @property
    def n_parameters(self) -> int:
        """How many numbers training has set."""
        networks = self.network_, getattr(self.encoder_, "network_", nn.Identity())
        return sum(map(count_parameters, networks))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if hasattr(self, "_connect"):  # a grid search must not fall back to simulation unnoticed
            twin.use_processor(self._connect)
        return twin

    def _fitting(self, X: Any, y: Any, sample_weight: Any, groups: Any, watch: Watch) -> Fitting:
        modality, rows = recognise(X, self.model.takes, who=f"This {self.name} model")
        if isinstance(groups, str):
            check_choice("groups, if it is not a value for each row,", groups, ["none"])
            groups = None
        elif groups is None and all(isinstance(c, str) for c in getattr(rows, "columns", [0])):
            rows, groups = modality.grouped(rows, y if self.bins is None else None)
        examples = Examples.of(modality, rows, y, self.bins, self.labels, groups)
        if self.bins is not None and (lost := (~to_labels(y, self.bins, None)[1]).sum()):
            note = f"{lost:,} rows have no value within the bins and are left out."
            logging.getLogger("qlassify").warning(note)
        examples, weights = sample_weighted(examples, sample_weight, len(rows))
        weights = class_weighted(examples, weights, self.class_weight)
        seed = int(check_random_state(self.random_state).randint(2**31))
        cut = self.bins, self.labels
        return Fitting(self.model, examples, weights, seed, self._device(), self.noise, *cut, watch)

    def _device(self) -> torch.device:
        try:
            return torch.empty(0, device=self.device).device
        except (RuntimeError, AssertionError, ImportError, TypeError) as error:
            raise InputError(
                f"The device {self.device!r} is not available to PyTorch here."
            ) from error

    def _recognised(self, X: Any) -> tuple[Modality, Any]:
        fitted = hasattr(self, "modality_")
        takes, column = ([self.modality], self.column_) if fitted else (self.model.takes, None)
        return recognise(X, takes, column, f"This {self.name} model")

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._recognised(X)[1]

    def _encoded(self, watch: Watch) -> tuple[Tensor, Tensor] | None:
        """The watch's held-out rows, as the training loop takes them."""
        if watch.held_out is None:
            return None
        X, y = watch.held_out
        held = Examples.of(*self._recognised(X), y, self.bins, self.labels)
        codes = pd.Index(self.classes_).get_indexer(held.labels)
        x = np.asarray(self.encoder_.transform(held.X), np.float32)[codes >= 0]
        pair = (torch.as_tensor(part, device=self._device()) for part in (x, codes[codes >= 0]))
        return (next(pair), next(pair)) if len(x) else None

    def _run(self, how: Callable[[nn.Module, Tensor], Tensor], rows: Any) -> np.ndarray:
        device = self._device()
        if "device" in self.encoder_.get_params():
            self.encoder_.device = self.device
        if self.precision_ == 64 and widest(device) == torch.float32:
            self.precision_, self.network_ = 32, self.network_.float()
        x = torch.as_tensor(self.encoder_.transform(rows), dtype=self.dtype, device=device)
        with seeded(self.seed_, device):  # so that a model with shots repeats its answers
            return how(self.network_.to(device), x).numpy(force=True)


def _logits(network: nn.Module, x: Tensor) -> Tensor:
    """A network that squeezes its output drops the first axis when it gets one row."""
    return run_in_batches(network, x, lambda rows: torch.atleast_2d(network(rows)))


def _objects(kind: type[Settings]) -> list[str]:
    """The fields that hold an object of the user's, such as a network, and not a setting."""
    return [f.name for f in dataclasses.fields(kind) if not f.metadata and f.name != "preset"]


def estimator_class(model: Model[Any], module: str, title: str = "") -> type[Classifier]:
    """The scikit-learn class of a model, whose constructor and `help` list its settings.

    Args:
        module: The name of the module that will hold the class, for pickle to find it.
        title: The name of the class, if not the model's with "Classifier" after it.
    """
    kind = model.settings
    lines = [
        f"{name}: {described.explained()}. ({_defaults(described, kind.presets())})"
        for name, described in kind.declared().items()
    ]
    listed = "".join(
        textwrap.fill(line, 96, initial_indent=4 * " ", subsequent_indent=8 * " ") + "\n"
        for line in lines
    )
    note = 'A setting left at None is tuned or takes its default; "auto" follows from the data.'
    fields: list[Any] = [
        (name, Any, dataclasses.field(kw_only=False)) for name in _objects(kind)
    ] + [(name, each.kind | None, None) for name, each in kind.declared().items()]
    namespace = {
        "model": model,
        "name": model.name,
        "__doc__": f"{model.about}\n\n{note}\n\nArgs:\n{listed}{_SHARED}",
    }
    title = title or "".join(word.capitalize() for word in model.name.split("-")) + "Classifier"
    made = dataclasses.make_dataclass(
        title, fields, bases=(Classifier,), namespace=namespace, kw_only=True, eq=False, repr=False
    )
    made.__module__ = module
    return made


def _defaults(described: Any, presets: Sequence[str]) -> str:
    shown = {preset: described.shown(preset) for preset in presets}
    return "; ".join(
        f"{k} {v}" for k, v in shown.items() if k == "default" or v != shown["default"]
    )
