from pathlib import Path

import pytest
from distributed import Client

PUBLIC = Path(__file__).resolve().parents[2] / "shared" / "public"


@pytest.fixture(scope="session")
def reference():
    """The folder of synthetic cases with results from other programs."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def public():
    """Other people's data with published results, which the project may not hold."""
    if not PUBLIC.is_dir():
        pytest.skip("the public data sets are not in ../shared/public")
    return PUBLIC


@pytest.fixture(scope="module")
def client():
    """A Dask client in this process, with every port on loopback."""
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    options |= {"protocol": "tcp", "host": "127.0.0.1"}
    with Client(processes=False, set_as_default=False, **options) as client:
        yield client
