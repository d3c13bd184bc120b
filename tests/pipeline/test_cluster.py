"""The local cluster: who can reach it, what it imports, and what it survives."""

import re
import stat
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, Security
from numpy.testing import assert_array_equal
from toy_study import TOY, n_done, start_driver, toy, wait_for

import latentcube as lc
from latentcube.pipeline.cube import read_failures
from latentcube.pipeline.execution.cluster import Local, start_cluster


def listeners():
    found = set()
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # One that an earlier test started may just be ending.
            found |= {c.laddr for c in process.net_connections() if c.status == "LISTEN"}
    return found


def get(address):
    """Return the status and the text of a page on loopback."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(address, timeout=30) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_only_the_owner_can_reach_the_cluster(tmp_path):
    class Recording(Local):
        def start(self, hub, say):
            self.hub = hub
            hub.write_keys()  # as for workers on other nodes
            super().start(hub, say)

    (tmp_path / "keys").mkdir()  # left by a driver that was killed
    workers, before = Recording(1), listeners()
    with start_cluster(workers, tmp_path, print) as client:
        client.wait_for_workers(1, timeout=60)
        opened = listeners() - before
        assert {address.ip for address in opened} == {"127.0.0.1"}
        assert client.scheduler_info()["services"]["dashboard"] not in {a.port for a in opened}
        key = workers.hub.keys / "key.pem"
        assert [stat.S_IMODE(p.stat().st_mode) for p in (key, key.parent)] == [0o600, 0o700]

        address = client.scheduler.address
        trusting = Security.temporary()
        trusting.tls_ca_file = workers.hub.certificate
        for target, security in [
            (address.replace("tls", "tcp"), None),
            (address, Security.temporary()),
            (address, trusting),  # It accepts the scheduler, so the refusal is the scheduler's.
        ]:
            with pytest.raises(OSError):
                Client(target, security=security, timeout=0.5, set_as_default=False)
        assert client.submit(abs, -1).result() == 1
    assert not key.exists()


def test_the_dashboard_shows_the_study_to_its_owner_and_a_kill_leaves_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    study = toy(name="<b>toy", replications=5000, analysis={"sleep": 0.01})
    with start_driver(study, tmp_path / "cube.zarr", "workers=1") as driver:
        address = next(line for line in driver.stderr if line.startswith("Dashboard:")).split()[1]
        root, token, _ = address.rsplit("/", 2)
        page = wait_for(lambda: " left (workers: 1)" in (text := get(address)[1]) and text)
        done = re.search(r"<p>([\d,]+) of 20,000 replications, \d:\d\d:\d\d left", page)[1]
        rows = re.findall(r"<td>(n=\d shrink=[\d.]+)</td>.*?([\d,]+) of 5,000", page, re.DOTALL)
        names, counts = np.char.replace(rows, ",", "").T
        assert len(set(names)) == 4 and counts.astype(int).sum() == int(done.replace(",", "")) > 0
        assert "&lt;b&gt;toy" in page and "<b>" not in page
        assert [get(f"{root}/{token}/{name}")[0] for name in ("workers", "tasks")] == [200, 200]
        for path in ("", "status", "sitemap.json", "json/counts.json", f"{token[:-1]}/status"):
            code, text = get(f"{root}/{path}")
            assert code == 404 and token not in text
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if b"PRIVATE KEY" in path.read_bytes()]


def test_workers_import_nothing_from_the_current_folder(tmp_path):
    for module in ("random", "click", "psutil"):
        (tmp_path / f"{module}.py").write_text("open('it ran', 'w').close()")
    study = "trees --where n=1000 --where effect_size=1 --where min_size=0 --replications 1"
    options = "--workers 1 --time-limit 100 --no-dashboard"
    command = [Path(sys.executable).with_name("latentcube"), "run", *f"{study} {options}".split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Dashboard" not in done.stderr, done.stderr
    assert n_done(tmp_path / "trees.zarr") and not (tmp_path / "it ran").exists()


def test_a_notebooks_own_kind_finds_its_modules_but_replaces_none_of_pythons(tmp_path):
    (tmp_path / "colorsys.py").write_text("open('it ran', 'w').close()")
    (tmp_path / "helper.py").write_text("def draw(population, rng):\n    return 7.0\n")
    (tmp_path / "cell").write_text(
        "import sys; sys.path.append('')\n"
        "import helper, latentcube as lc\n"
        "from latentcube.pipeline.kind import Kind, Variable\n"
        "def analyse(y, *_):\n    import colorsys\n    return {'y': y}\n"
        "kind = Kind('own', helper.draw, analyse, {'y': Variable('y')})\n"
        "cube = lc.run_study({'replications': 2}, 'c.zarr', kind=kind, workers=1, progress=False)\n"
        "assert (cube.y == 7).all()\n"
    )
    subprocess.run([sys.executable, "-P", "cell"], cwd=tmp_path, check=True)
    assert not (tmp_path / "it ran").exists()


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


def test_a_run_needs_no_process_groups_or_signals_that_windows_lacks(tmp_path):
    prelude = "import os, signal; del os.killpg, signal.SIGHUP, signal.SIGUSR1"
    (path := tmp_path / "cube.zarr").mkdir()
    with start_driver(toy(), path, "workers=1", prelude) as driver:
        log = driver.communicate(timeout=300)[1]
    assert driver.returncode == 0 and n_done(path) == 80, log
