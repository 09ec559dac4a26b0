"""The `nn.Module` that photonic and qubit layers both are."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, Literal, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from qlassify._utils.errors import InputError, check_choice, check_int
from qlassify._utils.precision import is_autocast, without_autocast
from qlassify._utils.seeds import Replay
from qlassify._utils.torch_internals import has_hooks, is_transformed, never_compiled
from qlassify.sim.angles import INPUT, WEIGHT
from qlassify.sim.arguments import check_not_zero, padded, precision, with_matrices, with_state
from qlassify.sim.autocast import in_double, shielded
from qlassify.sim.backend import Backend, Measurement, Simulator
from qlassify.sim.circuit import BaseCircuit, bind
from qlassify.sim.diagram import Look
from qlassify.sim.engine import Engine, evaluate, needs_gradient
from qlassify.sim.expressions import Weight
from qlassify.sim.parts import Encoding, Part, angle_table, check_parts
from qlassify.sim.shift import ShiftRule, Spectrum
from qlassify.sim.simulation import Simulation

C = TypeVar("C", bound=BaseCircuit)
Gradient = Literal["exact", "shift"]

_MOST_SHOTS = 10**12
_NATIVE = (torch.float32, torch.float64)


class BaseLayer(nn.Module, Generic[C]):
    """Maps inputs `(..., n_inputs)` to readouts `(..., n_outputs)`.

    Attributes:
        weight: The trainable numbers, in the order of `weights`.
        shots: Kept events sampled for each row, or None for exact values. It can be reassigned.
        gradient: "exact", or "shift" for the gradient that hardware would measure.
    """

    weight: Tensor
    n_outputs: int
    row_size: int  # roughly how many numbers it takes to simulate one row
    simulator: Simulator
    _matrix_sizes: Sequence[int] = ()
    _draws_errors = False  # whether even exact values are random
    backend: Backend  # the simulator, unless the layer has been put on a device

    def __init__(self, circuit: C, dtype: torch.dtype | None) -> None:
        super().__init__()
        check_parts(circuit.parts, circuit.width, circuit.line)
        self._circuit = circuit.copy()
        self._encoding = next((p for p in circuit.parts[:1] if isinstance(p, Encoding)), None)
        self._parts = tuple(circuit.parts[bool(self._encoding) :])  # those that are simulated
        self._angles = angles = angle_table(self._parts, circuit.weight_order)
        self._shift_rule: ShiftRule | None = None
        self._shots: int | None = None
        self._gradient: Gradient = "exact"
        self.n_inputs = max(
            angles.columns, max(self._encoding.columns) + 1 if self._encoding else 0
        )
        self._n_weights = len(self._angles.weights)
        weight = torch.empty(self._n_weights, dtype=dtype)
        if self._n_weights:
            self.weight = nn.Parameter(weight)
        else:  # no parameter to train, but something must follow `.to()`
            self.register_buffer("weight", weight, persistent=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Give each weight its `init`, or a new random value."""
        with torch.no_grad():
            self.weight.copy_(self._angles.initial_weights())

    @property
    def circuit(self) -> C:
        """A copy of the circuit as it was when the layer was made."""
        return self._circuit.copy()

    @property
    def weights(self) -> tuple[Weight, ...]:
        """The `Weight` behind each entry of `weight`."""
        return self._angles.weights

    @property
    def has_bounded_inputs(self) -> bool:
        """Whether an input passes through `arcsin` or `arccos`, which are NaN outside -1 to 1."""
        return any(formula.is_bounded for formula in self._angles.per_row)

    @property
    def engine(self) -> Engine | None:
        """The one engine that is all of `forward(x)` but its shots, if there is one.

        It takes rows in the precision of `weight`.
        """
        altered = type(self).forward is not BaseLayer.forward or has_hooks(self)
        return None if altered else self._sole_engine()

    @property
    def shots(self) -> int | None:
        return self._shots

    @shots.setter
    def shots(self, shots: int | None) -> None:
        if shots is not None:
            self._check_measurable("shots")
            shots = check_int("shots", shots, 1, _MOST_SHOTS)
        self._shots = shots

    @property
    def gradient(self) -> Gradient:
        return self._gradient

    @gradient.setter
    def gradient(self, gradient: Gradient) -> None:
        if check_choice("gradient", gradient, ("exact", "shift")) == "shift":
            self._check_measurable('gradient="shift"')
        self._gradient = gradient

    def forward(
        self,
        x: Tensor | None = None,
        *,
        state: Tensor | None = None,
        matrices: Sequence[Tensor] = (),
    ) -> Tensor:
        """Run the circuit on each row of `x`.

        Args:
            x: The inputs, `(..., n_inputs)`. Leave it out if the circuit has none.
            state: Input amplitudes, `(..., basis size)`, in place of the layer's own input
                state. Each row is normalised, and a row of zeros has probabilities of zero. Its
                leading axes broadcast with those of `x`.
            matrices: A unitary `(..., k, k)` for each `ql.InputMatrix` in the circuit.
        """
        if state is None and not len(matrices) and type(x) is Tensor and not is_compiling():
            # The usual call. Beside a small circuit, each step of the long way round counts.
            weight, shape = self.weight, x.shape
            if (
                (len(shape), shape[-1:], weight.shape) == (2, (self.n_inputs,), (self._n_weights,))
                and x.dtype is weight.dtype in _NATIVE
                and x.is_cpu
                and weight.is_cpu
                and not (self._shots or is_transformed())
                and (engine := self._sole_engine())
            ):
                return evaluate(engine, x, weight, None)
        return self._enter(self._readout, x, state, matrices)

    def acceptance(
        self,
        x: Tensor | None = None,
        *,
        state: Tensor | None = None,
        matrices: Sequence[Tensor] = (),
    ) -> Tensor:
        """The exact probability that an event is kept, for each row: `(...)`."""
        return self._enter(self._acceptance, x, state, matrices)

    def exact(
        self,
        x: Tensor | None = None,
        *,
        state: Tensor | None = None,
        matrices: Sequence[Tensor] = (),
    ) -> Measurement:
        """The exact readout and the acceptance from one simulation, whatever `shots` is."""
        return Measurement(*self._enter(self._exact, x, state, matrices))

    def checked_rows(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Rows, weights and any encoded amplitudes, as a simulator takes them."""
        return self._rows(x, None, ())[1:]

    def bound_parts(self, row: Tensor | None = None, matrices: Sequence[Tensor] = ()) -> list[Part]:
        """The circuit's components, with every angle, matrix and amplitude at its value for a row."""
        with torch.no_grad():
            _, x, weight, state = self._rows(row, None, matrices)
        if len(x) != 1:
            raise InputError(f"row must be one row of inputs, but holds {len(x)}.")
        parts = bind(self._parts, self._angles, x[0], weight)
        if self._encoding is None or state is None:
            return parts
        amplitudes = check_not_zero(state[0]).to("cpu", torch.complex128)
        bound = (amplitudes / torch.linalg.vector_norm(amplitudes)).numpy()
        return [
            replace(self._encoding, on=tuple(range(self._circuit.width)), amplitudes=bound),
            *parts,
        ]

    def extra_repr(self) -> str:
        sampled = "" if self.shots is None else f", shots={self.shots}"
        shifted = "" if self.gradient == "exact" else ", gradient='shift'"
        sizes = f"n_inputs={self.n_inputs}, n_outputs={self.n_outputs}, weights={self._n_weights}"
        return f"{self._circuit.line}s={self._circuit.width}, {sizes}{sampled}{shifted}"

    def with_noise(self, noise: Any) -> Self:
        """A copy, with its own weights and the same columns, under `noise` in place of its own."""
        raise NotImplementedError

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced: Any = super().__reduce_ex__(protocol)
        make, arguments, state, *rest = reduced
        if protocol == 3 and self._n_weights and "weight" in self._parameters:
            # The protocol that joblib hashes with. PyTorch pickles a tensor with its address, so
            # scikit-learn would take a layer and its copy for different parameters.
            state = {**state, "_parameters": {**self._parameters, "weight": _ByValue(self.weight)}}
        return make, arguments, state, *rest

    def without_quantum_effects(self) -> Self:
        """A copy, with its own weights, in which nothing is entangled or interferes."""
        raise NotImplementedError

    def _simulate_on(self, simulator: Simulator) -> None:
        self.backend = self.simulator = simulator
        self._simulation = Simulation(simulator)

    def _carry_over(self, twin: Any) -> Self:
        """Give `twin` a copy of the weights, and the settings that can be reassigned."""
        if type(twin) is not type(self):  # a subclass keeps its methods, and whatever else it holds
            own = {key: vars(twin)[key] for key in vars(twin).keys() - vars(nn.Module()).keys()}
            vars(twin := copy.deepcopy(self)).update(own)
        weight = self.weight.detach().clone()
        twin.weight = nn.Parameter(weight, self.weight.requires_grad) if self._n_weights else weight
        twin.shots, twin.gradient = self.shots, self.gradient
        return twin.train(self.training)

    def _ends(self) -> tuple[dict[int, Look], dict[int, Look]]:
        """What a diagram shows before and after the circuit, by line."""
        raise NotImplementedError

    def _check_simulated(self) -> None:
        if self.backend is not self.simulator:
            raise InputError(
                "sample runs only in simulation; on a processor, read Probabilities()."
            )

    def _check_measurable(self, option: str) -> None:
        """Raise if the readout is not something that an experiment gives."""
        raise NotImplementedError

    def _spectra(self) -> list[Spectrum]:
        """The frequencies with which the readout depends on each angle of the circuit."""
        raise NotImplementedError

    def _check_state_width(self, width: int) -> None:
        """Raise unless a state can have this many amplitudes."""
        raise NotImplementedError

    def _basis_size(self, encoding: Encoding) -> int:
        """The number of amplitudes that its columns are padded to. Raise if they do not fit."""
        raise NotImplementedError

    def _encoded(self, encoding: Encoding, x: Tensor) -> Tensor:
        """The amplitudes that the circuit starts with, not yet normalised."""
        columns = list(encoding.columns)
        chosen = x if columns == list(range(x.shape[-1])) else x[..., columns]
        return padded(chosen, self._basis_size(encoding), encoding.pad)

    def _sole_engine(self) -> Engine | None:
        measured = self._gradient == "shift" or self.backend is not self.simulator
        if measured or self._matrix_sizes or self._encoding:
            return None
        return self._simulation.sole_engine

    def _enter(self, run: Callable[..., Any], *arguments: Any) -> Any:
        """Every way in: `run(*self._checked(x, state, matrices))`, out of autocast's reach."""
        if is_compiling():  # the kernels are compiled already
            return _uncompiled(self, run, *arguments)
        if not is_autocast(weight := self.weight):
            return run(*self._checked(*arguments))
        with without_autocast(weight):
            shape, *rows = self._checked(*arguments)
            guard: Any = in_double if is_transformed() else shielded
            return guard(functools.partial(run, shape), *rows)

    def _acceptance(
        self, shape: torch.Size, x: Tensor, weight: Tensor, state: Tensor | None
    ) -> Tensor:
        return self.simulator.acceptance(*self._computed(x, weight), state).reshape(shape)

    def _exact(
        self, shape: torch.Size, x: Tensor, weight: Tensor, state: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        values, acceptance = self.simulator.measure(*self._computed(x, weight), state, None)
        return values.reshape(*shape, self.n_outputs), acceptance.reshape(shape)

    def _readout(
        self, shape: torch.Size, x: Tensor, weight: Tensor, state: Tensor | None
    ) -> Tensor:
        if self._gradient == "shift":
            y = self._shifted(x, weight, state)
        elif self._shots is not None or self.backend is not self.simulator:
            y = self._sampled(x, weight, state)
        else:
            y = self._simulated(x, weight, state)
        return y if len(shape) == 1 else y.reshape(*shape, self.n_outputs)

    def _simulated(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        """The exact readout. A transform must see errors being drawn, to apply its `randomness`."""
        if is_transformed() and not self._draws_errors:
            return evaluate(self._simulation, x, weight, state)
        return self._simulation(x, weight, state)

    def _sampled(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        """The measured values, with the exact gradient."""
        same_errors = Replay(x.device) if self._draws_errors else contextlib.nullcontext
        with torch.no_grad():
            y = self.backend.measure(*self._computed(x, weight), state, self._shots).values.detach()
        if not (is_transformed() or (torch.is_grad_enabled() and needs_gradient(x, weight, state))):
            return y
        with same_errors():
            exact = self._simulated(x, weight, state)
        return y + (exact - exact.detach())

    def _shifted(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        if is_transformed():
            raise InputError('torch.func and forward-mode derivatives need gradient="exact".')
        if self._shift_rule is None or self._shift_rule.backend is not self.backend:
            self._shift_rule = ShiftRule.build(self.backend, self._angles, self._spectra())
        asked = INPUT * x.requires_grad | WEIGHT * weight.requires_grad
        return self._shift_rule(*self._computed(x, weight), state, self._shots, asked)

    def _computed(self, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Checked rows and weights, with the angles that arithmetic makes of them."""
        return self._simulation.computed(x, weight)

    def _rows(
        self, x: Any, state: Any, matrices: Any
    ) -> tuple[torch.Size, Tensor, Tensor, Tensor | None]:
        """The batch shape, and the rows, weights and states as a simulator takes them."""
        shape, x, weight, state = self._checked(x, state, matrices)
        return shape, *self._computed(x, weight), state

    def _checked(
        self, x: Any, state: Any, matrices: Any
    ) -> tuple[torch.Size, Tensor, Tensor, Tensor | None]:
        """Check the arguments; return the batch shape and flat rows in one precision."""
        weight = self.weight
        if weight.shape != (self._n_weights,):
            raise InputError(
                f"weight must have shape ({self._n_weights},), but has {tuple(weight.shape)}."
            )
        if not isinstance(x, Tensor):
            if x is None and self.n_inputs:
                raise InputError(f"The layer takes {self.n_inputs} input columns, but got no x.")
            x = weight.new_empty(0) if x is None else torch.as_tensor(x, device=weight.device)
        shape = x.shape
        if not shape or shape[-1] != self.n_inputs:
            raise InputError(
                f"The layer takes {self.n_inputs} input columns, but x has "
                f"{shape[-1] if shape else 'none'} (shape {tuple(shape)})."
            )
        if x.is_cpu != weight.is_cpu:
            raise InputError(f"x is on {x.device}, but the layer is on {weight.device}.")
        if x.dtype != weight.dtype or x.dtype not in _NATIVE:
            if x.is_complex():
                raise InputError("x holds angles, which are real; pass amplitudes as state=.")
            dtype = precision(x, weight)
            x, weight = x.to(dtype), weight.to(dtype)
        if self._encoding is not None:
            if state is not None:
                raise InputError("A circuit with encode_amplitudes takes no state=.")
            state, x = self._encoded(self._encoding, x), x[..., : self._angles.columns]
        elif state is not None:
            state = torch.atleast_1d(torch.as_tensor(state, device=x.device))
            self._check_state_width(state.shape[-1])
            state = check_not_zero(state) if state.ndim == 1 else state
        if len(matrices) or self._matrix_sizes:
            x = with_matrices(x, matrices, self._matrix_sizes, self._gradient == "shift")
            weight = weight.to(x.dtype)
        if state is not None:
            x, state = with_state(x, state)
            weight = weight.to(x.dtype)
        shape = x.shape[:-1]
        if len(shape) != 1:
            x = x.reshape(math.prod(shape), x.shape[-1])
        return shape, x, weight, state


@never_compiled
def _uncompiled(layer: BaseLayer[Any], *arguments: Any) -> Any:
    return layer._enter(*arguments)


class _ByValue:
    """Pickles as a parameter, by its numbers alone."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight

    def __reduce__(self) -> tuple[Any, ...]:
        weight = self.weight
        return _parameter, (weight.tolist(), weight.dtype, str(weight.device), weight.requires_grad)


def _parameter(values: list[float], dtype: torch.dtype, device: str, trained: bool) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=dtype, device=device), trained)
