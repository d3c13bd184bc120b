"""Speed and memory, as ratios to a peer in one run."""

import os

# Idle BLAS threads spin, which doubles processor time and leaves the time on the clock as it is.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
