"""What the pipeline costs: over a bare loop, in the driver's memory, and for each block.

python -m benchmarks.pipeline [million] [blocks] [lta[=REPLICATIONS]] [trees[=REPLICATIONS]]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import latentcube as lc
from latentcube.conditions.seeds import generators
from latentcube.pipeline import graph
from latentcube.pipeline.choice import CHOICE
from latentcube.pipeline.kind import Kind
from latentcube.pipeline.study import load_study

REPLICATIONS = {"lta": 20, "trees": 100}
CHEAP = Kind(  # next to no work, and as wide a cube as that of `lta`
    "cheap",
    lambda population, rng: rng.normal(size=3),
    lambda y, population, analysis, rng: {"loglik": y, "selected": np.full(5, 3 + y.argmax())},
    CHOICE,
    labels=lambda population, analysis: {"fit_index": list("abcde"), "n_classes": [3, 4, 5]},
    truth=lambda population, analysis: {"true_classes": 4},
)


def timed(function, *args, **options):
    """Return the seconds on the clock, of this process and of its finished children."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        spent = children.ru_utime + children.ru_stime
        return np.array([time.perf_counter(), time.process_time(), spent])

    before = now()
    function(*args, **options)
    return now() - before


def run(study, folder, **options):
    path = tempfile.mkdtemp(dir=folder)
    return timed(lc.run_study, study, path, progress=False, **options), Path(path)


def bare_loop(study, replications):
    for condition in study.conditions:
        for replication in range(replications):
            first, second = generators(study.design.seed, condition.stream, replication)
            data = study.kind.generate(condition.population, first)
            study.kind.analyse(data, condition.population, condition.analysis, second)


def overhead(folder, name, replications):
    study = load_study(name)
    bare_loop(study, 1)  # compiles
    one = study.conditions[0].coordinates
    run(name, folder, replications=1, where=one)  # imports
    fixed, _ = run(name, folder, replications=1, where=one)
    bare = timed(bare_loop, study, replications)
    piped, _ = run(name, folder, replications=replications, workers=1)
    print(f"{name}, {replications} replications, one worker; the bare loop takes {bare[0]:.1f} s")
    for what, part in (("clock", slice(0, 1)), ("processor time", slice(1, 3))):
        loop, total, start = (seconds[part].sum() for seconds in (bare, piped, fixed))
        print(
            f"  {what}: {total / loop - 1:+.1%} in all, "
            f"{(total - start) / loop - 1:+.1%} less the {start:.1f} s of starting"
        )


def million(folder):
    study = {"factors": {"n": list(range(100))}, "replications": 10_000}
    seconds, path = run(study, folder, kind=CHEAP)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    files = sum(each.is_file() for each in path.rglob("*"))
    print(f"1,000,000 replications: {seconds[0]:.0f} s, driver {peak:.0f} MB, {files} files")
    print(f"  their summary: {timed(lambda: lc.summary(path).compute())[0]:.1f} s")


def blocks(folder):
    """Time the driver, scheduler included, on blocks of one replication."""
    study = {"factors": {"n": list(range(30))}}
    with mock.patch.object(graph, "MAX_BLOCK_BYTES", 1):
        _, few, many = (run(study, folder, kind=CHEAP, replications=r)[0] for r in (1, 1, 101))
    each = (many[1] - few[1]) / 3000
    seconds = 1000 / graph.BLOCKS_PER_SECOND
    print(
        f"The driver spends {1000 * each:.1f} ms on a block. 1,000 workers, with blocks of "
        f"{seconds:.0f} s, take {each * graph.BLOCKS_PER_SECOND:.0%} of its time."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ["million", "blocks", *REPLICATIONS]:
            name, _, count = part.partition("=")
            if name in REPLICATIONS:
                overhead(folder, name, int(count or REPLICATIONS[name]))
            else:
                {"million": million, "blocks": blocks}[name](folder)
