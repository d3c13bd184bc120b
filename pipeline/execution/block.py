"""The unit of work: consecutive replications of one condition, run on a worker."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...conditions.design import Condition
from ...conditions.seeds import generators
from ...conditions.tables import suggest
from ...errors import InputError
from ..kind import CANDIDATE_FAILED, FAILED, Kind, Variable

MAX_REASON = 300  # characters
MACHINE_FAULTS = OSError, MemoryError


@dataclass(frozen=True)
class Block:
    condition: int  # its place in the cube
    start: int
    records: NDArray[np.void]  # (replication,), with `status` and each variable as fields
    failures: dict[int, str]  # the reasons, by place in `records`
    seconds: float = 0.0


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to fill the cells of one condition."""

    kind: Kind
    condition: Condition
    place: int
    seed: int
    labels: Mapping[str, list[Any]]  # the cube's, among which the condition's own lie

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {
            name: variable
            for name, variable in self.kind.variables.items()
            if set(variable.dims) <= self.labels.keys()
        }

    @cached_property
    def _slots(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        """For each variable, the shape of this condition's values and where they belong."""
        own = self.kind.labels(self.condition.population, self.condition.analysis)
        slots = {}
        for name, variable in self.variables.items():
            places = [list(map(self.labels[d].index, own.get(d, ()))) for d in variable.dims]
            slots[name] = tuple(map(len, places)), np.ix_(*places)
        return slots

    def blank(self, count: int, per_condition: bool = False) -> NDArray[np.void]:
        """Return records that hold only fills."""
        wanted = {n: v for n, v in self.variables.items() if v.per_condition == per_condition}
        fields = [(n, v.dtype, [len(self.labels[d]) for d in v.dims]) for n, v in wanted.items()]
        records = np.zeros(count, [("status", "int8"), *((n, t, tuple(s)) for n, t, s in fields)])
        for name, variable in wanted.items():
            records[name] = variable.fill
        return records

    def put(self, records: NDArray[np.void], row: int, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if name not in self.kind.variables:
                raise InputError(f"{name} is not declared. {suggest(name, self.kind.variables)}")
            if name not in self._slots:
                continue
            shape, index = self._slots[name]
            value = np.asarray(value)
            if value.shape != shape:
                raise InputError(f"{name} has shape {value.shape}, but its labels give {shape}.")
            column = records[name]
            if value.dtype != column.dtype and column.dtype.kind != "f":
                with np.errstate(invalid="ignore"):
                    if np.any(value.astype(column.dtype) != value):
                        raise InputError(f"{name} is {value}, which {column.dtype} cannot hold.")
            column[(row, *index)] = value

    def run(self, start: int, stop: int, budget: float = np.inf) -> Block:
        """Run these replications, or as many as begin within `budget` seconds.

        A fault of the machine is never recorded. The block ends before the replication that met
        it, and if that is the first, the error is raised.
        """
        population, analysis = self.condition.population, self.condition.analysis
        records, failures, count = self.blank(stop - start), {}, 0
        began = time.perf_counter()
        for row in range(stop - start):
            for_data, for_analysis = generators(self.seed, self.condition.stream, start + row)
            try:
                data = self.kind.generate(population, for_data)
                values = dict(self.kind.analyse(data, population, analysis, for_analysis))
                if reason := values.pop("failure", ""):
                    records["status"][row], failures[row] = CANDIDATE_FAILED, _brief(reason)
                self.put(records, row, values)
            except Exception as error:  # noqa: BLE001  A user's functions may raise anything.
                if fault := _machine_fault(error):
                    if row:
                        break
                    raise fault from None
                failed = self.failed(start + row, describe(error))
                records[row], failures[row] = failed.records[0], failed.failures[0]
            count += 1
            if time.perf_counter() - began > budget:
                break
        return Block(self.place, start, records[:count], failures, time.perf_counter() - began)

    def failed(self, replication: int, reason: str) -> Block:
        records = self.blank(1)
        records["status"] = FAILED
        return Block(self.place, replication, records, {0: _brief(reason)})


def join(blocks: list[Block]) -> Block:
    """Make one block of consecutive ones."""
    first = blocks[0]
    failures = {
        block.start - first.start + row: reason
        for block in blocks
        for row, reason in block.failures.items()
    }
    records = np.concatenate([block.records for block in blocks])
    return Block(first.condition, first.start, records, failures, sum(b.seconds for b in blocks))


def describe(error: BaseException) -> str:
    return _brief(f"{type(error).__name__}: {error}")


def _machine_fault(error: BaseException | None) -> BaseException | None:
    """Find a fault of the machine in an error, or in one that a library wrapped in its own."""
    seen = []
    while error and error not in seen and not isinstance(error, MACHINE_FAULTS):
        seen.append(error)
        error = error.__cause__
    return error if isinstance(error, MACHINE_FAULTS) else None


def _brief(reason: object) -> str:
    return " ".join(str(reason).split())[:MAX_REASON].encode(errors="replace").decode()
