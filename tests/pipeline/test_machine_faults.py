"""What the machine does wrong never counts against an index; a replication's own time may."""

import dataclasses
import errno
import importlib
import os
import signal
import time
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import toy_study
import xarray as xr
from numpy.testing import assert_array_equal
from toy_study import TOY, assert_same, toy

import latentcube as lc
from latentcube.errors import InputError, RunError
from latentcube.pipeline.cube import read_failures
from latentcube.pipeline.execution import feeder, shield
from latentcube.pipeline.execution.block import Recipe
from latentcube.pipeline.execution.parcel import Parcel, Setback
from latentcube.pipeline.study import load_study


@pytest.fixture
def run(client, tmp_path, monkeypatch):
    monkeypatch.setattr(feeder, "PAUSES", (0, 0.05))

    def run(kind=TOY, name="cube.zarr", study=None, **options):
        options |= {"kind": kind, "client": client, "progress": False}
        return lc.run_study(study or toy(), tmp_path / name, **options).load()

    return run


@pytest.fixture
def machine(monkeypatch):
    """Set what happens on the machine as a replication begins; the study's code stays the same."""

    def set_to(happen):
        def generators(seed, stream, replication):
            data, analysis = real(seed, stream, replication)
            return Troubled(data, lambda: happen(replication)), analysis

        monkeypatch.setattr(block, "generators", generators)

    block = importlib.import_module(Recipe.__module__)
    real = block.generators
    return set_to


@dataclasses.dataclass
class Troubled:
    rng: np.random.Generator
    happen: object

    def normal(self, *arguments):
        self.happen()
        return self.rng.normal(*arguments)


def wrapped():
    error = RuntimeError("could not save")
    error.__cause__ = OSError(errno.ENOSPC, "No space left on device")
    return error


@pytest.mark.parametrize("fault", [OSError(errno.ESTALE, "Stale"), MemoryError(), wrapped()])
def test_a_passing_fault_leaves_no_trace(run, machine, fault):
    whole, met = run(name="whole.zarr"), set()

    def once(replication):
        if replication % 3 == 0 and replication not in met:
            met.add(replication)
            raise fault

    machine(once)
    assert_same(run(), whole)
    assert len(met) == 7


def test_a_lasting_fault_leaves_its_cells_undone_and_is_named(run, machine, tmp_path):
    whole = run(name="whole.zarr")

    def no_memory(replication):
        if replication == 7:
            raise MemoryError("9 GiB")

    machine(no_memory)
    with pytest.raises(RunError, match=r"4 of 80 .* replication 7: MemoryError: 9 GiB"):
        run()
    assert_array_equal(xr.open_zarr(tmp_path / "cube.zarr").done, [np.arange(20) != 7] * 4)
    machine(lambda replication: None)
    assert_same(run(), whole)


def test_a_run_in_which_nothing_succeeds_ends_early(run, machine):
    tried = set()

    def broken(replication):
        tried.add(replication)
        raise PermissionError("/scratch")

    machine(broken)
    with pytest.raises(RunError, match="PermissionError: /scratch"):
        run(replications=5000)
    assert len(tried) < 1000


def test_failed_replications_are_retried_on_the_same_data_only_when_asked(run, machine):
    whole, seen = run(name="whole.zarr"), []
    machine(lambda replication: 1 / (replication - 3))
    assert (run().status == 2).sum() == 4
    machine(seen.append)
    assert (run().status == 2).sum() == 4
    assert_same(run(retry_failed=True), whole)
    assert seen == [3] * 4


def hanging(y, population, analysis, rng):
    if y[0] > 1:
        time.sleep(float(Path(os.environ["HANG"]).read_text()))
    print("A user's function may print.")
    return toy_study.analyse(y, population, analysis, rng)


def test_a_replication_past_its_time_limit_fails_alone(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HANG", str(seconds := tmp_path / "seconds"))
    kind = dataclasses.replace(TOY, analyse=hanging)
    study = toy(replications=8, factors={"n": [4]})
    seconds.write_text("0")
    whole = run(kind, "whole.zarr", study)
    seconds.write_text("3600")
    cube, slow = run(kind, study=study, time_limit=1), whole["first"] > 1
    assert cube.done.all() and 0 < slow.sum() < slow.size
    assert_array_equal(cube.status, whole.status.where(~slow, 2))
    assert_array_equal(cube["first"], whole["first"].where(~slow))
    reasons = read_failures(tmp_path / "cube.zarr").query("status == 2").reason
    assert set(reasons) == {"It passed the time limit of 1 s"}


@pytest.mark.parametrize("seconds", [0, -1, "60", np.nan, True])
def test_a_time_limit_is_a_number_of_seconds(run, seconds):
    with pytest.raises(InputError, match="number of seconds"):
        run(time_limit=seconds)


def shielded(happen, limit=None):
    """Run replication 0, which begins with `happen`, in a child process."""

    def generate(population, rng):
        happen()
        return rng.normal(size=4)

    kind, study = dataclasses.replace(TOY, generate=generate), load_study(toy(), kind=TOY)
    recipe = Recipe(kind, study.conditions[0], 0, 0, study.labels)
    try:
        return shield.run_shielded(Parcel(cloudpickle.dumps(recipe)), 0, 1, 0.0, limit)
    finally:
        shield.KEPT.shield.close()


def test_importing_and_compiling_do_not_count_as_a_replications_time(tmp_path, monkeypatch):
    """Each sleeps for longer than the limit, which a busy machine does not reach otherwise."""
    (tmp_path / "slow_to_load.py").write_text("import time; time.sleep(3.5)")
    monkeypatch.syspath_prepend(tmp_path)

    def load():
        import numba
        import slow_to_load  # noqa: F401

        def step():
            pass

        @numba.extending.overload(step)
        def slow_to_compile():
            time.sleep(3.5)
            return lambda: 1

        numba.njit(lambda: step())()

    assert shielded(load, limit=3).records["status"] != 2


def test_a_process_that_is_killed_from_outside_fails_no_replication(tmp_path, monkeypatch):
    monkeypatch.setattr(shield, "_kills_for_memory", lambda: 0)  # It counts the whole machine's.
    assert "walltime" in shielded(lambda: signal.raise_signal(signal.SIGTERM)).reason

    def killed_once():
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            signal.raise_signal(signal.SIGKILL)

    assert shielded(killed_once).records["status"] != 2
    monkeypatch.setattr(shield, "_kills_for_memory", iter(range(9)).__next__)
    outcome = shielded(lambda: signal.raise_signal(signal.SIGKILL))
    assert outcome == Setback("Its process was killed for lack of memory")
