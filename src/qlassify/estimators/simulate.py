"""`simulate`: run a layer, a module or a fitted model under other noise or shots."""

import copy
from typing import Any, TypeVar

from sklearn.base import BaseEstimator
from torch import nn

from qlassify._utils.errors import InputError, check_int
from qlassify.estimators.classifier import Classifier
from qlassify.estimators.controls import no_quantum
from qlassify.estimators.layers import Noise, merged_noise, quantum_layers, under_noise

T = TypeVar("T")


def simulate(model: T, *, noise: Noise | None = None, shots: int | None = None) -> T:
    """A copy of a layer, a module, a model or a pipeline, simulated under this noise and these shots.

    It keeps the weights, and the columns that they were trained on: events with other patterns are
    discarded, as on hardware. A model that was on a processor is back in simulation. An
    estimator draws its shots from its own seed, so the same rows get the same answers each time.

    Args:
        noise: A `photonic.Noise` or `qubit.Noise` in place of the layers' own, or a dict of
            changes to it. By default it stays.
        shots: Kept events a row, or 0 for exact values. By default they stay.
    """
    if shots is not None:
        check_int("shots", shots)
    copies: dict[int, Any] = {}
    twin = copy.deepcopy(model, copies)
    if isinstance(twin, nn.Module):
        if not quantum_layers(twin):
            raise InputError("There is no quantum layer here to simulate.")
        return _simulated(twin, noise, shots)
    # Not only its parameters: a fitted search or ensemble predicts with clones of those.
    if not (found := list(filter(_may_be_quantum, copies.values()))):
        raise InputError(
            f"simulate takes a layer, a module or a quantum model, but got a {type(model).__name__}."
        )
    for estimator in found:
        _change(estimator, noise, shots)
    return twin


def quantum_estimators(estimator: Any) -> dict[str, Classifier]:
    """Our estimators in or under this one that may hold circuits, by their parameters' prefix."""
    if not isinstance(estimator, BaseEstimator):
        return {}
    inner = {f"{name}__": value for name, value in estimator.get_params().items()}
    return {
        prefix: value
        for prefix, value in ({"": estimator} | inner).items()
        if _may_be_quantum(value)
    }


def _may_be_quantum(value: Any) -> bool:
    return isinstance(value, Classifier) and value.model.controls != ()


def _simulated(network: Any, noise: Noise | None, shots: int | None) -> Any:
    network = under_noise(network, noise)
    for layer in quantum_layers(network):
        layer.backend = layer.simulator
        layer.shots = layer.shots if shots is None else shots or None
    return network


def _change(model: Any, noise: Noise | None, shots: int | None) -> None:
    """Change an estimator in place, both as it is and as it would be fitted again."""
    was_remote = vars(model).pop("_connect", None)
    if hasattr(model, "network_"):
        if was_remote and shots is None:  # its layers have the processor's
            shots = model.settings_["shots"]
        model.network_ = _simulated(model.network_, noise, shots)
        if model.settings_["control"] == "no-quantum":  # new noise must not undo it
            model.network_, _ = no_quantum(model.network_)
        model.settings_ = model.settings_ | ({} if shots is None else {"shots": shots})
    model.noise = merged_noise(model.noise, noise)
    model.shots = model.shots if shots is None else shots
