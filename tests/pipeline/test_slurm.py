"""Runs on a real SLURM, which `.ci/local-slurm start DIR` provides."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from toy_study import TOY, assert_same, n_done, start_driver, toy, wait_for

import latentcube as lc
from latentcube.cli.main import main
from latentcube.pipeline import slurm
from latentcube.pipeline.slurm import SlurmJobs

CONF = Path(os.environ.get("SLURM_CONF", ""))
pytestmark = pytest.mark.skipif(
    not (CONF.is_file() and CONF.with_name("slurmctld.started").exists()),
    reason="needs the test cluster: export what `.ci/local-slurm start DIR` prints",
)
SHIPPED = Path(__file__).parents[2] / "slurm"
JOB = {"cores": 1, "memory": "500MB", "interface": "lo"}
LTA = ["lta", "--where", "n=100", "--where", "entropy=.87", "--replications", "3"]


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def queue(*options):
    return call("squeue", "--noheader", "--format=%i", *options).split()


@pytest.fixture(autouse=True)
def no_job_is_left():
    before = set(queue())
    yield
    try:
        wait_for(lambda: set(queue()) <= before, seconds=20)
    finally:
        if left := set(queue()) - before:
            call("scancel", *left)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The shipped files as a user would edit them, in a folder with an awkward name."""
    folder = tmp_path / "it's 100%j $(touch hacked)"
    folder.mkdir()
    for file in SHIPPED.iterdir():
        text = file.read_text().replace("CHANGE_ME", "main").replace("cores: 8", "cores: 2")
        (folder / file.name).write_text(text.replace("interface: null", "interface: lo"))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if not shutil.which("latentcube"):  # a checkout that is not installed
        command = tmp_path / "latentcube"
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m latentcube "$@"\n')
        command.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path / "job.log"


@pytest.fixture(scope="module")
def local_lta(tmp_path_factory):
    path = tmp_path_factory.mktemp("local") / "lta.zarr"
    main(["run", *LTA, "-o", str(path), "--workers", "1"])
    return xr.open_zarr(path).load()


def sbatch(log, *arguments):
    return call("sbatch", "--parsable", f"--output={log}", *arguments).strip()


@pytest.mark.parametrize(
    "arguments",
    [
        ["driver.sbatch", *LTA, "--slurm", "workers.yaml", "--jobs", "3", "--adapt"],
        ["--nodes=1", "--ntasks-per-node=2", "-c1", "allocation.sbatch", *LTA, "--interface", "lo"],
    ],
    ids=["driver", "allocation"],
)
def test_the_shipped_scripts_give_the_local_cube(site, local_lta, arguments):
    job = sbatch(site, *arguments)
    wait_for(lambda: job not in queue())
    log = site.read_text()
    assert "ExitCode=0:0" in call("scontrol", "show", "job", job), log
    assert_same(xr.open_zarr("lta.zarr"), local_lta)
    assert re.search(r"ssh -N -L (\d+):127.0.0.1:\1 ", log) and "\x1b" not in log
    assert log.count("Submitted worker job") == ("--adapt" in arguments)
    assert not Path("hacked").exists() and not list(Path().glob("*.run/keys*"))


def test_the_walltime_warning_saves_and_requeues(site):
    job = sbatch(site, "driver.sbatch", *LTA[:-1], "9999", "--slurm", "workers.yaml")
    wait_for(lambda: n_done("lta.zarr"))
    call("scancel", "--batch", "--signal=USR1", job)
    wait_for(lambda: job in queue("--states=PENDING"))
    assert "Restarts=1" in call("scontrol", "show", "job", job)
    call("scancel", job)
    assert "run again to resume" in site.read_text()


def test_a_plan_is_interrupted_in_a_job_and_resumes_on_worker_jobs(site, capsys):
    scores = np.random.default_rng(0).normal(size=(80, 2)) + 3 * (np.arange(80)[:, None] % 2)
    np.savetxt("data.csv", scores, delimiter=",", header="a,b", comments="")
    plan = "plan lta data.csv --indicators a,b --assume 2 --n 80 --starts 12 --finals 3"
    arguments = [*plan.split(), "--slurm", "workers.yaml", "--replications"]
    job = sbatch(site, "driver.sbatch", *arguments, "99999")
    wait_for(lambda: n_done("plan.zarr") or job not in queue())
    call("scancel", "--batch", "--signal=TERM", job)
    wait_for(lambda: job not in queue())
    assert "run again to resume" in site.read_text()
    before = xr.open_zarr("plan.zarr", chunks=None)[["done", "loglik"]].load()
    wanted = int(before.done.sum()) + 5
    main([*arguments, str(wanted)])
    assert "If the truth is 2 classes" in capsys.readouterr().out
    after = xr.open_zarr("plan.zarr", chunks=None)
    assert after.done[:, :wanted].all()
    assert after.loglik.where(before.done).equals(before.loglik.where(before.done))


def test_a_cancelled_worker_job_is_replaced(tmp_path):
    path = tmp_path / "cube.zarr"
    study = toy(replications=50, analysis={"sleep": 0.04})
    jobs = f"workers=SlurmJobs({JOB})"
    before = set(queue())
    driver = start_driver(study, path, jobs)
    wait_for(lambda: n_done(path))
    call("scancel", *set(queue()) - before)
    log = driver.communicate(timeout=90)[1]
    assert driver.returncode == 0 and log.count("Submitted worker job") == 2, log
    local = lc.run_study(toy(replications=50), tmp_path / "local.zarr", kind=TOY, workers=1)
    assert_same(xr.open_zarr(path), local)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"queue": "absent"}, "invalid partition"),
        ({"python": "/no such/python"}, "(?s)before a worker connected.*/no such/python: No such"),
        ({"job-script-prologue": ["scancel $SLURM_JOB_ID", "sleep 9"]}, "Too many worker jobs"),
    ],
)
def test_jobs_that_cannot_work_end_the_run(tmp_path, monkeypatch, settings, message):
    monkeypatch.setattr(slurm, "REPLACEMENTS_PER_JOB", 1)
    with pytest.raises(RuntimeError, match=message):
        lc.run_study(toy(), tmp_path / "cube.zarr", kind=TOY, workers=SlurmJobs(JOB | settings))


def test_waiting_is_reported_and_a_killed_drivers_jobs_are_cancelled(tmp_path):
    held = JOB | {"job-extra-directives": ["--begin=now+1hour"]}
    jobs = f"workers=SlurmJobs({held})"
    before = set(queue())
    for stop in (signal.SIGKILL, signal.SIGINT):
        driver = start_driver(toy(), tmp_path / "cube.zarr", jobs)
        assert any("waiting in the queue (BeginTime)" in line for line in driver.stderr)
        assert len(set(queue()) - before) == 1
        driver.send_signal(stop)
        driver.communicate()
        assert driver.returncode == -stop


def test_a_dry_run_writes_and_queues_nothing(site, capsys):
    before = set(Path().iterdir())
    main(["run", *LTA, "--slurm", "workers.yaml", "--dry-run"])
    printed = capsys.readouterr().out
    for part in ("n=100 entropy=0.87 attrition=0.1", "#SBATCH -p main", "core-hours"):
        assert part in printed
    assert set(Path().iterdir()) == before
