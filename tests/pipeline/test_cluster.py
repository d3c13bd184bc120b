"""The local cluster: who can reach it, and what it survives."""

import stat
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security
from numpy.testing import assert_array_equal
from toy_study import TOY, n_done, start_driver, toy

import latentcube as lc
from latentcube.models import threads
from latentcube.pipeline.cube import read_failures
from latentcube.pipeline.execution.cluster import Local, start_cluster
from latentcube.pipeline.slurm import read_settings


def listeners():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"}


def test_only_the_owner_can_reach_the_cluster(tmp_path):
    workers, before = Local(1), listeners()
    with start_cluster(workers, tmp_path, print) as client:
        client.wait_for_workers(1, timeout=60)
        assert {address.ip for address in listeners() - before} == {"127.0.0.1"}
        command = workers._processes[0].args
        key = Path(command[command.index("--tls-key") + 1])
        assert [stat.S_IMODE(p.stat().st_mode) for p in (key, key.parent)] == [0o600, 0o700]

        address = client.scheduler.address
        trusting = Security.temporary()
        trusting.tls_ca_file = str(key.with_name("certificate.pem"))
        for target, security in [
            (address.replace("tls", "tcp"), None),
            (address, Security.temporary()),
            (address, trusting),  # It accepts the scheduler, so the refusal is the scheduler's.
        ]:
            with pytest.raises(OSError):
                Client(target, security=security, timeout=0.5, set_as_default=False)
        assert client.submit(abs, -1).result() == 1
    assert not key.exists()


def test_a_replication_that_kills_its_worker_fails_alone(tmp_path):
    study = toy(factors={"crash_above": [99, 2.0]}, population={"n": 4}, replications=40)
    cube = lc.run_study(study, tmp_path / "cube.zarr", kind=TOY, workers=1).load()
    healthy, mixed = cube["first"]
    fatal = healthy > 2
    assert cube.done.all() and fatal.any()
    assert_array_equal(cube.status[1] == 2, fatal)
    assert_array_equal(mixed, healthy.where(~fatal))
    failures = read_failures(tmp_path / "cube.zarr").query("status == 2")
    assert set(failures.reason) == {"Its process died: Killed"}


@pytest.mark.parametrize(
    ("quota", "cores"), [("150000", 2), ("50000", 1), ("-1", None), ("max", None)]
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text(f"{quota}\n")
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000\n")
    monkeypatch.setattr(threads, "CGROUPS", tmp_path)
    assert threads._quota.__wrapped__() == cores


def test_a_run_needs_no_process_groups_or_signals_that_windows_lacks(tmp_path):
    prelude = "import os, signal; del os.killpg, signal.SIGHUP, signal.SIGUSR1"
    (path := tmp_path / "cube.zarr").mkdir()
    driver = start_driver(toy(), path, "workers=1", prelude)
    log = driver.communicate(timeout=90)[1]
    assert driver.returncode == 0 and n_done(path) == 80, log


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cores: 1", "must stand under jobqueue"),
        ("jobqueue: {slurm: {cores: 1}}", "memory is missing"),
        ("jobqueue: {slurm: {cores: 1, memory: 1GB, acount: a}}", "Did you mean account"),
        ("jobqueue: {slurm: {cores: 1, memory: 1GB, walltime: 1:00:00}}", "in quotes"),
    ],
)
def test_faults_in_the_slurm_file_are_named(tmp_path, text, message):
    (path := tmp_path / "workers.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_settings(path)
