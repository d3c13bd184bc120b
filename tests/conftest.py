import os
from pathlib import Path

import pytest
from distributed import Client

PUBLIC = Path(__file__).resolve().parents[2] / "shared" / "public"
NO_PUBLIC = "the public data sets are not in ../shared/public"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


def refuse_skip(report):
    """With LATENTCUBE_NO_SKIPS, as in .ci/run, only the lack of the public data excuses a test."""
    is_skip = report.skipped and isinstance(report.longrepr, tuple)  # and no expected failure
    if is_skip and os.environ.get("LATENTCUBE_NO_SKIPS") and NO_PUBLIC not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.fixture(scope="session")
def reference():
    """The folder of synthetic cases with results from other programs."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def public():
    """Other people's data with published results, which the project may not hold."""
    if not PUBLIC.is_dir():
        pytest.skip(NO_PUBLIC)
    return PUBLIC


@pytest.fixture(scope="module")
def client():
    """A Dask client in this process, with every port on loopback."""
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    options |= {"protocol": "tcp", "host": "127.0.0.1"}
    with Client(processes=False, set_as_default=False, **options) as client:
        yield client
