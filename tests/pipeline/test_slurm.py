"""Runs on a real SLURM of three nodes, which `.ci/local-slurm start DIR` provides."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from toy_study import TOY, assert_same, n_done, start_driver, toy, wait_for

import latentcube as lc
from latentcube.cli.main import main
from latentcube.errors import RunError
from latentcube.pipeline.execution import feeder
from latentcube.pipeline.slurm import SlurmJobs, commands, jobs

CONF = Path(os.environ.get("SLURM_CONF", ""))
pytestmark = pytest.mark.skipif(
    not (CONF.is_file() and CONF.with_name("slurmctld.started").exists()),
    reason="needs the test cluster: export what `.ci/local-slurm start DIR` prints",
)
JOB = {"cores": 1, "memory": "500MB", "interface": "lo"}
TREES = "trees --where n=1000 --where effect_size=1 --where min_size=0 --replications 3"
# Each replication leaves the name of its process, and from the sixth waits while `hold` exists.
OWN_KIND = """
import os, time
from pathlib import Path
from latentcube.pipeline.kind import Kind, Variable

def generate(population, rng):
    return rng.normal(size=population.n)

def analyse(y, population, analysis, rng):
    with open("trace", "a") as trace:
        print(os.environ.get("SLURMD_NODENAME"), os.getpid(), file=trace)
    while Path("hold").exists() and len(Path("trace").read_text().splitlines()) > 5:
        time.sleep(0.1)
    time.sleep(0.06)
    return {"average": y.mean()}

KIND = Kind("own", generate, analyse, {"average": Variable("The mean", mean=True)})
"""
OWN_STUDY = 'kind = "own.py:KIND"\nreplications = 20\nfactors = {n = [5, 9]}\n'


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def queue(*options):
    return call("squeue", "--noheader", "--format=%i", *options).split()


@pytest.fixture(autouse=True)
def no_job_is_left():
    before = set(queue())
    yield
    try:
        wait_for(lambda: set(queue()) <= before)
    finally:
        if left := set(queue()) - before:
            call("scancel", *left)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The shipped files as a user would edit them, in a folder with an awkward name."""
    folder = tmp_path / "it's 100%j $(touch hacked)"
    folder.mkdir()
    monkeypatch.chdir(folder)
    main(["init", "--slurm", "."])
    for file in folder.iterdir():
        text = file.read_text().replace("CHANGE_ME", "main").replace("cores: 8", "cores: 1")
        file.write_text(text.replace("interface: null", "interface: lo"))
    Path("own.py").write_text(OWN_KIND)
    Path("own.toml").write_text(OWN_STUDY)
    Path("random.py").write_text("open('hacked', 'w').close()")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    yield tmp_path / "job.log"
    assert not Path("hacked").exists() and not list(Path().glob("*.run/keys*"))


@pytest.fixture
def local(client, tmp_path):
    """Run a study without SLURM."""
    path = tmp_path / "local.zarr"
    return lambda study, **options: lc.run_study(study, path, client=client, **options)


def sbatch(log, *arguments):
    return call("sbatch", "--parsable", f"--output={log}", *arguments).strip()


def finish(job, log):
    """Wait for a job, and return its exit status and its log."""
    wait_for(lambda: job not in queue(), seconds=300)  # It may have to compile.
    return int(
        re.search(r"ExitCode=(\d+)", call("scontrol", "show", "job", job))[1]
    ), log.read_text()


def processes():
    """The node and the id of each process that has begun a replication of the own kind."""
    lines = Path("trace").read_text().splitlines() if Path("trace").exists() else []
    return {tuple(line.split()) for line in lines}


@contextmanager
def without_node(name, pid):
    """End the job's step on a node with no farewell, and have the controller find the node dead."""
    step = psutil.Process(int(pid)).parent().parent()  # The worker's parent is its nanny.
    assert step.name() == "slurmstepd"
    for process in (step, *step.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    call("scontrol", "update", f"NodeName={name}", "State=DOWN", "Reason=test")
    try:
        yield
    finally:
        subprocess.run(["scontrol", "update", f"NodeName={name}", "State=RESUME"])  # if still down


def test_an_allocation_of_three_nodes_survives_the_loss_of_one(site, local, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2048")  # as inside a job that used --mem
    Path("hold").touch()
    job = sbatch(site, "--nodes=3", "-c1", "allocation.sbatch", "own.toml", "--interface", "lo")
    wait_for(lambda: len(processes()) == 3 or job not in queue())
    assert {node for node, _ in processes()} == {"node1", "node2", "node3"}, site.read_text()
    with without_node("node3", dict(processes())["node3"]):
        wait_for(lambda: "The workers on node3 have ended" in site.read_text())
        Path("hold").unlink()
        status, log = finish(job, site)
    assert status == 0 and "Restarts=0" in call("scontrol", "show", "job", job), log
    assert re.search(r"ssh -N -L (\d+):127.0.0.1:\1 ", log) and "\x1b" not in log
    assert not site.stat().st_mode & 0o077
    assert_same(xr.open_zarr("own.zarr"), local("own.toml"))


def test_salloc_gives_a_worker_to_every_core_of_unequal_nodes(site, local):
    Path("hold").touch()
    run = "latentcube run own.toml --allocation --interface lo --no-dashboard"
    driver = subprocess.Popen(f"salloc --nodes=2 --ntasks=3 {run}".split())
    wait_for(lambda: len(processes()) == 3 or driver.poll() is not None)
    assert sorted(node for node, _ in processes()) == ["node1", "node1", "node2"]
    Path("hold").unlink()
    assert driver.wait(90) == 0
    assert_same(xr.open_zarr("own.zarr"), local("own.toml"))


def test_the_walltime_warning_requeues_the_driver_until_the_study_is_done(site, local):
    Path("hold").touch()
    job = sbatch(site, "driver.sbatch", "own.toml", "--slurm", "workers.yaml")
    wait_for(lambda: n_done("own.zarr"))
    call("scancel", "--batch", "--signal=USR1", job)
    wait_for(lambda: "Restarts=1" in call("scontrol", "show", "job", job))
    assert n_done("own.zarr") < 40 and "run again to resume" in site.read_text()
    Path("hold").unlink()
    status, log = finish(job, site)
    assert status == 0 and "Restarts=1" in call("scontrol", "show", "job", job), log
    assert_same(xr.open_zarr("own.zarr"), local("own.toml"))


@pytest.mark.parametrize(
    ("minutes", "message"),
    [(5, "walltime of 5:00 leaves no time"), (60, "walltime of 1:00:00 .* no replication")],
)
def test_a_driver_that_gets_nowhere_in_its_walltime_is_not_requeued(site, minutes, message):
    workers = Path("workers.yaml")  # They never start, however late the warning comes.
    workers.write_text(workers.read_text().replace("ives: []", "ives: [--begin=now+1hour]"))
    job = sbatch(site, f"--time={minutes}", "driver.sbatch", "own.toml", "--slurm", "workers.yaml")
    wait_for(lambda: site.exists() and not site.stat().st_mode & 0o077)
    call("scancel", "--batch", "--signal=USR1", job)  # usually while Python is still starting
    status, log = finish(job, site)
    assert status == 1 and re.search(message, log), log


def test_a_replication_longer_than_the_workers_walltime_ends_the_run(tmp_path):
    study, before = toy(analysis={"sleep": 3600}), set(queue())
    with start_driver(study, tmp_path / "cube.zarr", f"workers=SlurmJobs({JOB})") as driver:
        (job,) = wait_for(lambda: set(queue()) - before)
        log = tmp_path / f"cube.zarr.run/logs/{job}.log"
        wait_for(lambda: log.exists() and "Registered to" in log.read_text())
        call("scontrol", "update", f"JobId={job}", "EndTime=now+5")
        said = driver.communicate(timeout=90)[1]
    assert "reached its walltime of 01:00:00 with no replication finished" in said
    assert driver.returncode == 1 and said.count("Submitted") == 1


def test_an_adaptive_run_grows_and_shrinks(site, local, monkeypatch, capsys):
    # The work left is measured in seconds, so first any amount is much, and then any is little.
    monkeypatch.setattr(jobs, "SECONDS_PER_CORE", 1e-6)
    monkeypatch.setattr(feeder, "MAX_BLOCK_BYTES", 1)  # so that a straggler holds little
    Path("hold").touch()
    before, workers = set(queue()), SlurmJobs("workers.yaml", 2, adapt=True)
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(lc.run_study, "own.toml", "own.zarr", workers=workers, dashboard=False)
        try:
            wait_for(lambda: len(processes()) == 2 or run.done())
            assert len(set(queue()) - before) == 2
            straggler = psutil.Process(int(min(processes())[1]))
            straggler.suspend()
            monkeypatch.setattr(jobs, "SECONDS_PER_CORE", 1e6)
        finally:
            Path("hold").unlink()
        try:
            wait_for(lambda: len(set(queue()) - before) == 1)
            assert not run.done()
        finally:
            straggler.resume()
        assert_same(run.result(90), local("own.toml"))
    said = capsys.readouterr().err
    assert (said.count("Submitted worker job"), said.count("Gave back worker job")) == (2, 1)


def test_a_plan_runs_from_the_script(site):
    scores = np.random.default_rng(0).normal(size=(80, 2)) + 3 * (np.arange(80)[:, None] % 2)
    np.savetxt("data.csv", scores, delimiter=",", header="a,b", comments="")
    plan = "plan lta data.csv --indicators a,b --assume 2 --n 80 --starts 12 --finals 3"
    options = "--slurm workers.yaml --replications 3"
    status, log = finish(sbatch(site, "driver.sbatch", *f"{plan} {options}".split()), site)
    assert status == 0 and "If the truth is 2 classes" in log, log


def wrap(folder, monkeypatch, **scripts):
    """Put shell lines before SLURM's commands. $real is the command, and $n counts its calls."""
    (folder := folder / "wrappers").mkdir()
    for name, lines in scripts.items():
        (folder / name).write_text(
            f'#!/bin/bash\nreal={shutil.which(name)}\necho "$@" >>"$0.calls"\n'
            f'n=$(wc -l <"$0.calls")\n{lines}\nexec $real "$@"\n'
        )
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def test_a_run_outlasts_a_busy_controller_and_a_lost_job(
    site, tmp_path, monkeypatch, local, capsys
):
    busy = "echo 'Socket timed out on send/recv operation' >&2; exit 1"
    monkeypatch.setattr(commands, "COMMAND_SECONDS", 5)
    Path("hold").touch()  # The first job cannot finish the study before it is cancelled.

    def cancel_the_first_job():
        try:
            ((_, pid),) = wait_for(processes)
            call("scancel", *(log.stem for log in Path().glob("*.run/logs/*.log")))
            wait_for(lambda: not psutil.pid_exists(int(pid)))
        finally:
            Path("hold").unlink()

    with monkeypatch.context() as patch:
        # The second job is accepted at the second try, though sbatch never hears of it.
        sbatch = f'((n == 3)) && $real "$@"; ((n == 1)) || {{ {busy}; }}'
        wrap(tmp_path, patch, sbatch=sbatch, squeue="((n == 1)) && sleep 600")
        threading.Thread(target=cancel_the_first_job).start()
        cube = lc.run_study("own.toml", "own.zarr", workers=SlurmJobs(JOB), dashboard=False)
    assert_same(cube, local("own.toml"))
    said = capsys.readouterr().err
    assert re.search("(?s)squeue timed out.*has ended.*Socket timed out.*Found worker job", said)


def test_jobs_are_tracked_whatever_their_directives_and_variables(tmp_path, monkeypatch, capsys):
    # The test cluster has no accounting, which --clusters needs: stand in for another cluster.
    far = '[[ $1 == --clusters=far ]] || exit 0; shift; echo "CLUSTER: far"'
    sbatch = 'echo "$(grep -v -- --clusters= | $real "$@");far"; exit'
    for name, value in {"JOB_NAME": "other", "PARTITION": "absent", "WAIT": "1"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    settings = JOB | {"queue": "main", "job-extra-directives": ["--clusters=far", "-J mine"]}
    with monkeypatch.context() as patch:
        wrap(tmp_path, patch, sbatch=sbatch, squeue=far, scancel=far)
        lc.run_study(toy(), tmp_path / "cube.zarr", kind=TOY, workers=SlurmJobs(settings))
    assert capsys.readouterr().err.count("Submitted worker job") == 1
    assert (tmp_path / "wrappers/scancel.calls").read_text().count("--clusters=far") == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"queue": "absent"}, "invalid partition"),
        ({"queue": "short"}, r"never start .*PartitionTimeLimit.* walltime \(01:00:00\)"),
        ({"python": "/no such/python"}, "(?s)before a worker connected.*/no such/python: No such"),
        ({"job-script-prologue": ["scancel $SLURM_JOB_ID", "sleep 9"]}, "Too many worker jobs"),
    ],
)
def test_jobs_that_cannot_work_end_the_run(tmp_path, monkeypatch, settings, message):
    monkeypatch.setattr(jobs, "REPLACEMENTS_PER_JOB", 1)
    workers = SlurmJobs(JOB | settings)
    with pytest.raises(RunError, match=message):
        lc.run_study(toy(), tmp_path / "cube.zarr", kind=TOY, workers=workers, progress=False)


def test_a_controller_that_stays_away_ends_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "PATIENCE", 2)
    workers, away = SlurmJobs(JOB), "echo 'Unable to contact slurm controller' >&2; exit 1"
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"No worker .* Unable to"):
        wrap(tmp_path, patch, sbatch=away, squeue=away, scancel=away)
        lc.run_study(toy(), tmp_path / "cube.zarr", kind=TOY, workers=workers, progress=False)


def test_waiting_is_reported_and_a_killed_drivers_jobs_are_cancelled(tmp_path):
    held = JOB | {"job-extra-directives": ["--begin=now+1hour"]}
    options = f"workers=SlurmJobs({held}), dashboard=False"
    before = set(queue())
    for stop in (signal.SIGKILL, signal.SIGINT):
        with start_driver(toy(), tmp_path / "cube.zarr", options) as driver:
            assert any("waiting in the queue (BeginTime)" in line for line in driver.stderr)
            assert len(set(queue()) - before) == 1
            driver.send_signal(stop)
            driver.communicate()
        assert driver.returncode == -stop
    assert not list(tmp_path.rglob("*.pem"))


def test_a_dry_run_writes_and_queues_nothing(site, capsys):
    before = set(Path().iterdir())
    main(["run", *TREES.split(), "--slurm", "workers.yaml", "--dry-run"])
    printed = capsys.readouterr().out
    for part in ("n=1000", "#SBATCH -p main", "core-hours"):
        assert part in printed
    assert set(Path().iterdir()) == before
