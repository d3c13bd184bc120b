from pathlib import Path

import pytest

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
