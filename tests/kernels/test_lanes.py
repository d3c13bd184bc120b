"""The E-step compiles to vector instructions, and to the same fit, on a plain AVX2 processor."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from mixtures import draw_lta

import latentcube as lc
from latentcube.kernels.jit import processor

PROGRAM = """
import numpy, latentcube
from latentcube.kernels.mixture.chain import sweep

print(latentcube.fit_lta(numpy.load("y.npy"), 3, starts=20).loglik, *sweep.inspect_asm().values())
"""


@pytest.mark.skipif("+avx2" not in processor()[1], reason="this processor cannot run AVX2")
def test_an_avx2_build(tmp_path):
    np.save(tmp_path / "y.npy", y := draw_lta(300, classes=3, missing=0.1))
    target = {"CPU_NAME": "haswell", "CPU_FEATURES": "+avx2,+fma", "CACHE_DIR": str(tmp_path)}
    environment = os.environ | {f"NUMBA_{name}": value for name, value in target.items()}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment)
    loglik, assembly = output.decode().split(maxsplit=1)

    assert float(loglik) == pytest.approx(lc.fit_lta(y, 3, starts=20).loglik, abs=1e-7)
    assert "zmm" not in assembly
    multiply_adds = re.findall(r"vfn?m(?:add|sub)\d+([ps][sd])\s.*([xy]mm)", assembly)
    assert set(multiply_adds) == {("ps", "ymm"), ("pd", "ymm")}
