import os
from pathlib import Path

import pytest
from hypothesis import settings

DAY = 86_400

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Mirrors of the hub ask for a timeout of decades, but its client polls with at most 24 days and overflows.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > DAY:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(DAY)

# Each of xdist's workers keeps to its own CPUs. Otherwise their threads, one for every CPU, compete.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cpus = sorted(os.sched_getaffinity(0))
    shares = min(int(os.environ["PYTEST_XDIST_WORKER_COUNT"]), len(cpus))
    os.sched_setaffinity(0, own := cpus[int(worker.removeprefix("gw")) % shares :: shares])
    os.environ["OMP_NUM_THREADS"] = str(len(own))


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("CFBENCH_DATA")
    if not folder:
        pytest.skip("needs the real datasets: set CFBENCH_DATA")
    return Path(folder).resolve()
