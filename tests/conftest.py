import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("CFBENCH_DATA")
    if not folder:
        pytest.skip("needs the real datasets: set CFBENCH_DATA")
    return Path(folder).resolve()
