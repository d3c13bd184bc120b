"""The driver is killed at random moments, while a reader watches the cube."""

import signal
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import xarray as xr
from toy_study import TOY, assert_same, n_done, start_driver, toy, wait_for

import latentcube as lc
from latentcube.pipeline.cube.reader import open_cube, read_failures
from latentcube.pipeline.cube.writer import is_being_written

pytestmark = pytest.mark.long

KILLS = 50
# Short blocks and constant flushing, so that most kills land inside a write.
HURRY = """
from latentcube.pipeline.cube import writer
from latentcube.pipeline.execution import feeder
feeder.BLOCK_SECONDS = feeder.SHORTEST_BLOCK = 0.02
writer.FLUSH_SECONDS, writer.FLUSH_SHARE = (0, 60), 0.8
"""


def test_fifty_kills_lose_and_corrupt_nothing(tmp_path):
    path, rng = tmp_path / "cube.zarr", np.random.default_rng(0)
    study = toy(replications=20_000, analysis={"raise_above": 2.0})
    whole = lc.run_study(study, tmp_path / "whole.zarr", kind=TOY).load()

    def read():
        if path.exists():
            cube = open_cube(path).load()
            same = whole.isel(replication=cube.replication)
            assert_same(cube.where(cube.done), same.where(cube.done))

    for kill in range(KILLS):
        before = n_done(path)
        # Each run also extends the cube, so that some kills land there.
        options = f"workers=2, dashboard=False, replications={10_000 + 200 * kill}"
        with start_driver(study, path, options, prelude=HURRY) as driver:
            wait_for(lambda: is_being_written(path))
            if kill % 3:
                wait_for(lambda: n_done(path) > before)  # noqa: B023
            deadline = time.monotonic() + rng.uniform(0, 0.6)
            while time.monotonic() < deadline:
                read()
            workers = psutil.Process(driver.pid).children()
            driver.kill()
            driver.communicate()
        assert driver.returncode == -signal.SIGKILL
        for worker in workers:  # They would wait a minute for their scheduler.
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        read()
        assert n_done(path) >= before

    assert 0 < n_done(path) < whole.done.size
    lc.run_study(study, path, kind=TOY)
    assert_same(xr.open_zarr(path), whole)
    assert read_failures(path).equals(read_failures(tmp_path / "whole.zarr"))
    assert not list(path.glob("**/*.partial"))
