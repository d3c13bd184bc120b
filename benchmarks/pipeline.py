"""What the pipeline costs, and how it scales with workers and replications.

python -m benchmarks.pipeline [workers] [running] [reading] [blocks] [lta] [trees]
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import latentcube as lc
from latentcube.pipeline.cube.store import Layout
from latentcube.pipeline.cube.writer import open_writer
from latentcube.pipeline.execution import feeder
from latentcube.pipeline.execution.block import Block
from latentcube.pipeline.execution.cluster import worker_environment
from latentcube.pipeline.kind import Kind
from latentcube.pipeline.kinds.choice import CHOICE
from latentcube.pipeline.study import load_study

from .common import apart, run_cases, tenfold, timed

SIZES = 100_000, 1_000_000  # replications in all
CHEAP = Kind(  # next to no work
    "cheap",
    lambda population, rng: rng.normal(size=3),
    lambda y, population, analysis, rng: {"loglik": y, "selected": np.full(5, 3 + y.argmax())},
    CHOICE,
    labels=lambda population, analysis: {"fit_index": list("abcde"), "n_classes": [3, 4, 5]},
    truth=lambda population, analysis: {"true_classes": 4},
)


def run(study, **options):
    """Return the seconds that a study takes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cube.zarr")
        return timed(lambda: lc.run_study(study, path, progress=False, **options))[0]


def starting(name):
    """Return the seconds that a run of one replication takes, once all is compiled and imported."""
    one = load_study(name).conditions[0].coordinates
    return min(run(name, replications=1, where=one) for _ in range(2))


def workers(replications=8):
    start = starting("lta")
    one, two = (run("lta", replications=replications, workers=count) for count in (1, 2))
    print(
        f"lta, {replications} replications: {one:.1f} s on one worker, {two:.1f} s on two. "
        f"Ratio {one / two:.2f}, or {(one - start) / (two - start):.2f} less the {start:.1f} s of "
        "starting"
    )


def overhead(name, replications):
    start = starting(name)
    plain = os.environ.copy()
    os.environ.update(worker_environment())  # so that the allocator is the same
    bare = apart(bare_loop, name, replications)
    os.environ.clear()
    os.environ.update(plain)
    piped = run(name, replications=replications, workers=1)
    print(
        f"{name}, {replications} replications, one worker against a bare loop of {bare:.1f} s: "
        f"{piped / bare - 1:+.1%}, or {(piped - start) / bare - 1:+.1%} less the {start:.1f} s "
        "of starting"
    )


def bare_loop(name, replications):
    recipes = Layout(load_study(name)).recipes
    recipes[0].run(0, 1)  # loads the compiled code
    return timed(lambda: [recipe.run(0, replications) for recipe in recipes])[0]


def blocks():
    """Time the driver, scheduler included, on blocks of one replication."""
    spent = []
    usual, feeder.MAX_BLOCK_BYTES = feeder.MAX_BLOCK_BYTES, 1
    for replications in 1, 1, 101:
        began = time.process_time()
        run({"factors": {"n": range(30)}}, kind=CHEAP, replications=replications)
        spent.append(time.process_time() - began)
    feeder.MAX_BLOCK_BYTES = usual
    each = (spent[2] - spent[1]) / 3000
    print(
        f"The driver spends {1000 * each:.1f} ms on a block. 1,000 workers, with blocks of "
        f"{1000 / feeder.BLOCKS_PER_SECOND:.0f} s, take {each * feeder.BLOCKS_PER_SECOND:.0%} of "
        "its time."
    )


def running():
    tenfold("A run of 100,000 cheap replications", run_cheap, SIZES)


def reading():
    with tempfile.TemporaryDirectory() as folder:
        cubes = [filled(Path(folder, f"{size}.zarr"), size) for size in SIZES]
        tenfold("The whole summary of 100,000 lta replications", summarise, cubes)
        tenfold("Their report", report, cubes)


def run_cheap(size):
    run({"factors": {"n": range(100)}}, kind=CHEAP, replications=size // 100)


def summarise(path):
    lc.summary(path).compute()


def report(path):
    lc.cube_report(path).save(path.with_suffix(""), formats=())


def filled(path, size):
    """Lay out the cube of `lta`, and fill it with random values in place of fits."""
    study, rng = load_study("lta", replications=-(-size // 30)), np.random.default_rng(0)
    with open_writer(path, study) as (layout, writer):
        for recipe in layout.recipes:
            records = recipe.blank(study.replications)
            for name in set(records.dtype.names) - {"status"}:
                low, high = (3, 6) if name == "selected" else (0, 2)
                records[name] = rng.uniform(low, high, records[name].shape)
            writer.add([Block(recipe.place, 0, records, {})])
    return path


CASES = {
    "workers": workers,
    "running": running,
    "reading": reading,
    "blocks": blocks,
    "lta": partial(overhead, "lta", 6),
    "trees": partial(overhead, "trees", 15),
}


if __name__ == "__main__":
    run_cases(CASES)
