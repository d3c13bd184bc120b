"""The cache of compiled code, on a small package that uses our decorator."""

import gc
import os
import shutil
import subprocess
import sys

import numba
import pytest

from latentcube.kernels import jit

KERNEL = "from {}jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"


@pytest.fixture
def run(tmp_path):
    """Call a kernel whose callee returns `value`; give the cache's folder and its hits."""
    (package := tmp_path / "loops").mkdir()
    (package / "inner").mkdir()
    shutil.copy(jit.__file__, package)
    (package / "caller.py").write_text(
        KERNEL.format(".", "from .inner.callee import g", "f", "g()")
    )

    def run(value, prelude="", **env):
        (package / "inner/callee.py").write_text(KERNEL.format("..", "", "g", value))
        code = f"{prelude}\nfrom loops import caller, jit\n"
        code += "print(caller.f(), jit.CACHE, len(caller.f.stats.cache_hits))"
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | env
        output = subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path, env=env)
        result, folder, hits = output.decode().split()
        assert int(result) == value
        return folder, int(hits)

    return run


def test_compiled_code_is_never_stale_or_mixed_and_needs_no_home(run):
    assert len({run(1), run(2), run(2, NUMBA_CPU_NAME="generic")}) == 3
    # Nothing can be made under a file, not even by root.
    assert run(3, NUMBA_CACHE_DIR="", HOME=jit.__file__, XDG_CACHE_HOME="") == ("None", 0)


def test_a_full_or_torn_cache_costs_only_a_compilation(run, tmp_path):
    folder, _ = run(1, NO_ROOM)
    assert folder != "None" and not list(tmp_path.rglob("*.nbi"))
    run(1)
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:30])
    assert [run(1), run(1)] == [(folder, 0), (folder, 1)]


def test_an_inner_step_is_compiled_once_and_optimised_only_within_its_kernel():
    @jit.inner
    def doubled(x):
        return 2 * x

    assert numba.njit(lambda x: doubled(x) + doubled(1) + doubled(2))(3) == 12
    assert gc.isenabled()
    (result,) = doubled.overloads.values()
    own = list(result.library.get_defined_functions())
    assert own and {each.linkage.name for each in own} == {"available_externally"}
