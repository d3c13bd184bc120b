"""A cube's files: damage is seen and mended, writes are durable, and one driver holds them."""

import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from toy_study import TOY, assert_same, contents, fill, n_done, toy

import latentcube as lc
from latentcube.cli.main import main
from latentcube.errors import RunError
from latentcube.pipeline.cube import lease, read_failures, store, writer
from latentcube.pipeline.cube.disk import write_file
from latentcube.pipeline.cube.export import export
from latentcube.pipeline.study import load_study

STUDY = toy(replications=6)
HARMS = {
    "lost": lambda file: file.unlink(),
    "torn": lambda file: os.truncate(file, file.stat().st_size // 2),
    "flipped": lambda file: file.write_bytes(
        bytes(byte ^ (place == 14) for place, byte in enumerate(file.read_bytes()))
    ),
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    fill(STUDY, folder / "cube.zarr", replications=3)
    shutil.copytree(folder / "cube.zarr", folder / "earlier.zarr")
    return folder, fill(STUDY, folder / "cube.zarr")


@pytest.fixture
def path(whole, tmp_path):
    return shutil.copytree(whole[0] / "cube.zarr", tmp_path / "cube.zarr")


@pytest.mark.parametrize(
    ("file", "harm"),
    [
        *(("selected/c.0.0.0", harm) for harm in HARMS),
        *((file, "lost") for file in ("failures/reason/c.0.0", "fit_index/c.0", "first/zarr.json")),
        *((file, "torn") for file in ("done/c.0.0", "true_classes/c.0")),
        *((file, "old") for file in ("estimate/c.0.0", "status/c.0.0", "_checks/ledger/c.0.0.0")),
    ],
)
def test_damage_is_named_and_the_next_run_mends_it(whole, path, file, harm):
    if harm == "old":  # as in a slow copy during a run
        shutil.copy(whole[0] / "earlier.zarr" / file, path / file)
    else:
        HARMS[harm](path / file)
    with pytest.raises(lc.InputError, match=f"damaged: .*{file}"):
        lc.summary(path)
    assert_same(fill(STUDY, path), whole[1])
    assert read_failures(path).equals(read_failures(whole[0] / "cube.zarr"))


def test_every_reader_refuses_a_cube_that_was_whole_a_moment_ago(path, tmp_path):
    lc.summary(path)
    shutil.rmtree(path / "selected")
    for read in (
        lambda: lc.summary(xr.open_zarr(path)),
        lambda: lc.cube_report(path),
        lambda: export(path, tmp_path / "out.csv"),
    ):
        with pytest.raises(lc.InputError, match="selected"):
            read()
    with pytest.raises(SystemExit, match="damaged"):
        main(["status", str(path)])
    before = contents(tmp_path)
    assert not writer.done_cells(path, load_study(STUDY, kind=TOY)).any()
    assert contents(tmp_path) == before
    os.truncate(path / "zarr.json", 99)
    with pytest.raises(lc.InputError, match=r"damaged: .*zarr\.json"):
        lc.summary(path)


def test_only_the_cells_of_the_lost_chunk_are_taken_back(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_CELLS", 4)
    fill(STUDY, path := tmp_path / "cube.zarr", where={"n": 4})
    (path / "estimate/c.1.0").unlink()
    done = writer.done_cells(path, load_study(STUDY, kind=TOY))
    assert done.sum(axis=1).tolist() == [6, 2, 0, 0] and done[1, 4:].all()


@pytest.mark.parametrize("file", ["selected/c.0.0.0", "status/c.0.0", "true_classes/c.0"])
@pytest.mark.parametrize("harm", ["lost", "torn"])
def test_damage_is_seen_in_the_first_format(reference, tmp_path, file, harm):
    shutil.unpack_archive(reference / "release-0.1.0" / "trees.zip", tmp_path / "cube.zarr")
    HARMS[harm](tmp_path / "cube.zarr" / file)
    with pytest.raises(lc.InputError, match=file):
        lc.summary(tmp_path / "cube.zarr")


def test_a_cube_that_is_moved_during_a_run_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "FLUSH_SECONDS", (1e9, 1e9))
    old, new, study = tmp_path / "a.zarr", tmp_path / "b.zarr", load_study(STUDY, kind=TOY)
    with (
        pytest.raises(RunError, match="was moved"),
        writer.open_writer(old, study) as (layout, out),
    ):
        out.add([layout.recipes[0].run(0, 5)])
        old.rename(new)
        out.add([layout.recipes[1].run(0, 2)])
    assert not old.exists()
    with writer.open_writer(old, study):  # The old path is free, and starts afresh.
        assert n_done(old) == 0
    with writer.open_writer(new, study):
        assert n_done(new) == 7
    assert_same(fill(STUDY, new), fill(STUDY, old))


def test_failed_cells_are_retried_only_where_asked(tmp_path):
    study, path = toy(analysis={"raise_above": 0}), tmp_path / "cube.zarr"
    failed = fill(study, path).status == 2
    part = load_study(study, kind=TOY, where={"n": 9}, replications=10)
    with writer.open_writer(path, part, retry_failed=True) as (_, out):
        undone = failed & (failed.n == 9) & (failed.replication < 10)
        assert undone.any() and np.array_equal(~out.done(), undone)


def test_a_file_is_synced_before_its_rename_and_its_folder_after(tmp_path, monkeypatch):
    seen = []

    def note(descriptor):
        is_folder = os.path.samestat(os.fstat(descriptor), tmp_path.stat())
        seen.append((is_folder, (tmp_path / "file").exists()))

    monkeypatch.setattr(os, "fsync", note)
    write_file(tmp_path, "file", b"content")
    assert seen == [(False, False), (True, True)]


def held_by_another(path, prelude=""):
    """Start a process that takes a cube's lease, and return it once it has."""
    code = (
        f"import socket, sys, filelock\n{prelude}\n"
        f"lock = filelock.SoftFileLease(sys.argv[1], lease_duration={lease.LEASE_SECONDS}, "
        "heartbeat_interval=0.05)\nwith lock: print(flush=True); input()"
    )
    (folder := path.with_name(f"{path.name}.run")).mkdir()
    (folder / "job").write_text("4711")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", code, folder / "lease"], **pipes)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("host", [None, "node7"])
def test_the_lease_needs_neither_flock_nor_hard_links(whole, tmp_path, monkeypatch, host):
    def unsupported(*_, **__):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr(os, "link", unsupported)
    # The lease of a driver that died on this host need not lapse.
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.5 if host else 1e6)
    path = tmp_path / "cube.zarr"
    with held_by_another(path, f"socket.gethostname = lambda: {host!r}" * bool(host)) as other:
        try:
            assert writer.is_being_written(path)
            with pytest.raises(RunError, match=f"{other.pid} on {host or ''}.*SLURM job 4711"):
                fill(STUDY, path)
        finally:
            other.kill()
        assert_same(fill(STUDY, path), whole[1])  # while it is a zombie
    assert not writer.is_being_written(path)


def test_a_driver_whose_lease_was_taken_writes_no_more(tmp_path):
    path, study = tmp_path / "cube.zarr", load_study(STUDY, kind=TOY)
    with pytest.raises(RunError, match="lost its hold"), writer.open_writer(path, study) as held:
        held[1].add([held[0].recipes[0].run(0, 2)])
        (tmp_path / "cube.zarr.run" / "lease").unlink()
        successor = lease.Lease(path).__enter__()
    assert n_done(path) == 0
    successor.check()
    successor.__exit__()
