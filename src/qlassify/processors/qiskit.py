"""Run a qubit layer on any Qiskit `SamplerV2`. Only "aer" takes the layer's noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from qlassify._utils.errors import InputError, require
from qlassify._utils.limits import check_memory
from qlassify.processors.faults import DeviceError
from qlassify.processors.hardware import DeviceBackend
from qlassify.processors.service import Order, Piece, Service, Status
from qlassify.qubit.exchange import as_qiskit
from qlassify.qubit.noise import Noise
from qlassify.sim.backend import Measurement
from qlassify.sim.parts import Encoding, measured_lines

_MOST_CIRCUITS = 300  # in a job
_ROUTINGS = 4  # to choose from, since routing is a random search
_SHOT_SECONDS = 0.00035  # IBM's rule of thumb
_ENDINGS: dict[str, Any] = {"ERROR": "failed", "CANCELLED": "cancelled"}


class QiskitService(Service):
    """A sampler, or "aer" for our own, which draws its seeds from PyTorch's generator."""

    job_shots = 10_000_000  # IBM's limit on circuits times shots

    def __init__(self, sampler: Any, pass_manager: Any) -> None:
        self.is_own = isinstance(sampler, str)
        self._sampler = _aer() if self.is_own else sampler
        backend = getattr(self._sampler, "backend", None) or getattr(
            self._sampler, "_backend", None
        )
        backend, kind = backend() if callable(backend) else backend, type(self._sampler)
        self.name = getattr(backend, "name", kind.__name__)
        # Only the samplers that are known to simulate are known to be free.
        self.is_remote = not (
            kind.__name__ == "StatevectorSampler" or kind.__module__.startswith("qiskit_aer")
        )
        self._runtime: Any = getattr(backend, "service", None) or getattr(sampler, "_service", None)
        self.resumes = hasattr(self._runtime, "job")  # as `QiskitRuntimeService` has
        self._backend, self._pass_manager = backend, pass_manager
        self.has_control_flow = "if_else" in getattr(backend, "operation_names", ())
        self._jobs: dict[str, Any] = {}
        self._results: dict[str, list[Any]] = {}

    def transpiled(self, circuit: Any) -> Any:
        """The circuit in the back end's gates, laid out the same way every time."""
        try:
            found = [manager.run(circuit) for manager in self._pass_managers] or [circuit]
        except require("qiskit", "qiskit").QiskitError as error:
            raise DeviceError(f"The sampler cannot run this layer: {error.message}") from None
        return min(found, key=lambda each: each.num_nonlocal_gates())

    @cached_property
    def _pass_managers(self) -> list[Any]:
        """The user's, or the preset one under a few seeds if it has to route gates."""
        if self._pass_manager is not None or self._backend is None:
            return [] if self._pass_manager is None else [self._pass_manager]
        preset = require("qiskit", "qiskit").generate_preset_pass_manager
        seeds = range(_ROUTINGS if getattr(self._backend, "coupling_map", None) else 1)
        return [preset(backend=self._backend, seed_transpiler=seed) for seed in seeds]

    def send(self, payload: Any, label: str) -> str:
        (circuits, shots, flip), sampler = payload, self._sampler
        if self.is_own:
            sampler = _aer(seed=int(torch.randint(2**31, ())), options=_misreading(flip))
        job = sampler.run(circuits, shots=shots)
        self._jobs[name := job.job_id() if hasattr(job, "job_id") else str(id(job))] = job
        return name

    def status(self, job: str) -> Status:
        """Waits for the result, as every sampler's job can; their statuses are less reliable."""
        handle = self._handle(job)
        try:
            self._results[job] = list(handle.result() or [])
        except Exception as error:
            if (state := self._state(job)) not in _ENDINGS:
                raise
            return Status(_ENDINGS[state], str(error))
        if self._results[job]:
            del self._jobs[job]
        return Status("done")

    def results(self, job: str) -> list[Any]:
        return self._results.pop(job, [])

    def cancel(self, job: str) -> None:
        self._handle(job).cancel()

    def is_queued(self, job: str) -> bool:
        return self._state(job) in ("INITIALIZING", "QUEUED", "VALIDATING")

    def _handle(self, job: str) -> Any:
        if job not in self._jobs:
            self._jobs[job] = self._runtime.job(job)
        return self._jobs[job]

    def _state(self, job: str) -> str:
        status = self._handle(job).status()
        return str(getattr(status, "name", status))


@dataclass(frozen=True, eq=False, repr=False)
class QiskitBackend(DeviceBackend):
    """A qubit layer on a `QiskitService`. A job has one circuit for each row and setting."""

    def check(self) -> None:
        if measured_lines(self.simulator.parts) and not self._service.has_control_flow:
            raise InputError(
                f"{self._service.name} cannot run measure with feed-forward; use a sampler whose "
                "back end has control flow, such as Aer's."
            )
        read = max(len(setting.read) for setting in self.simulator.scheme.settings)
        check_memory(16 * 2**read, f"The counts of {read} qubits", "read fewer wires together")
        self._transpiled  # noqa: B018

    @property
    def _service(self) -> Any:
        return self.courier.service

    @property
    def _noise(self) -> Noise:
        return self.simulator.noise if self._service.is_own else Noise()

    @cached_property
    def _transpiled(self) -> list[Any]:
        return list(map(self._service.transpiled, self._circuits))

    @cached_property
    def _circuits(self) -> list[Any]:
        """One for each measurement setting, with a parameter for each free angle."""
        qiskit = require("qiskit", "qiskit")
        parts = self._parts(qiskit.circuit.ParameterVector("a", len(self._names)))
        circuits, wires = [], self.simulator.wires
        for setting in self.simulator.scheme.settings:
            circuit = as_qiskit(parts, wires, _channel(self._noise))
            circuit.compose(as_qiskit(setting.rotations(), wires), inplace=True)
            read = [wire for wire, letter in enumerate(setting.basis) if letter != "I"] or [0]
            circuit.add_register(bits := qiskit.ClassicalRegister(len(read), "bits"))
            circuit.measure(read[::-1], bits)  # so that the first wire is the highest bit
            circuits.append(circuit)
        return circuits

    def _for_row(self, angles: np.ndarray, state: np.ndarray | None) -> list[Any]:
        # Bound here, since Aer 0.17 silently ignores the parameters of controlled rotations.
        bound = [
            circuit.assign_parameters([angles[p.index] for p in circuit.parameters])
            for circuit in (self._transpiled if state is None else self._circuits)
        ]
        if state is None:
            return bound
        wires = tuple(range(self.simulator.wires))
        start = as_qiskit([Encoding("amplitudes", wires, amplitudes=state)], len(wires))
        return [self._service.transpiled(circuit.compose(start, front=True)) for circuit in bound]

    def _order(self, angles: np.ndarray, states: np.ndarray | None, shots: int) -> Order:
        settings = len(self._circuits)

        def payload(pieces: list[Piece]) -> tuple[list[Any], int, float]:
            rows = (
                self._for_row(angles[row], None if states is None else states[row])
                for row, _ in pieces
            )
            circuits = [circuit for row in rows for circuit in row]
            return circuits, pieces[0].events, self._noise.readout_error

        def answers(pieces: list[Piece], results: list[Any]) -> list[Any]:
            if len(results) != settings * len(pieces):
                return [None] * len(pieces)
            counts = [_counts(result.data.bits) for result in results]
            return [counts[start : start + settings] for start in range(0, len(counts), settings)]

        bases = [setting.basis for setting in self.simulator.scheme.settings]
        return Order(
            identity=(self._parts(self._names), bases, angles, states, shots),
            events=shots,
            shots=np.full(len(angles), shots * settings),
            seconds=np.full(len(angles), shots * settings * _SHOT_SECONDS),
            most_rows=max(1, _MOST_CIRCUITS // settings),
            payload=payload,
            answers=answers,
            count=lambda answer: int(min(counts.sum() for counts in answer)),
        )

    def _read(
        self, answers: list[list[Any]], shots: int, random: np.random.Generator
    ) -> tuple[Measurement, np.ndarray]:
        tables = [
            torch.from_numpy(np.array([sum(piece[i] for piece in row) for row in answers])).double()
            for i in range(len(self._circuits))
        ]
        values = self.simulator.scheme.from_distributions(
            [table / table.sum(1, keepdim=True).clamp(min=1) for table in tables]
        )
        events = np.min([table.sum(1).numpy() for table in tables], axis=0).astype(np.int64)
        return Measurement(values, values.new_ones(len(values))), events


def _counts(bits: Any) -> np.ndarray:
    """How often each bit string came up."""
    drawn = bits.array.astype(np.int64) @ 256 ** np.arange(bits.array.shape[-1])[::-1]
    return np.bincount(drawn.ravel(), minlength=2**bits.num_bits)


def _channel(noise: Noise) -> Any:
    """The noise that follows a gate, as an instruction for Aer, if there is any."""
    if not noise.acts_on_gates:
        return None
    channels = require("qiskit.quantum_info", "qiskit")
    return channels.Kraus(channels.PTM(noise.channel())).to_instruction()


def _misreading(flip: float) -> dict[str, Any]:
    """The options with which Aer flips each measured bit by this chance."""
    if not flip:
        return {}
    model = require("qiskit_aer.noise", "qiskit").NoiseModel()
    model.add_all_qubit_readout_error([[1 - flip, flip], [flip, 1 - flip]])
    return {"backend_options": {"noise_model": model}}


def _aer(**options: Any) -> Any:
    return require("qiskit_aer.primitives", "qiskit").SamplerV2(**options)
