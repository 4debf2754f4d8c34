import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# In a process of its own, which may open no connection: Ray must be imported at most, never started.
SCRIPT = """
import sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network:", event, arguments)
        raise PermissionError(event)

sys.addaudithook(refuse_network)
from examples.neuralforecast_audit import main

audit = main(steps=3, series=4)
assert not sys.modules["ray"].is_initialized()
assert audit.value("disagreement_scaled", "within_ts") > 0 and audit.value("response", "within_ts") > 0
assert 0 < audit.value("wql") < 0.5
assert audit.forecasts["q50"].notna().all() and not any("interpolated" in note for note in audit.notes)
"""


@pytest.mark.skipif(not find_spec("neuralforecast"), reason="needs neuralforecast")
def test_the_example_audits_nhits_offline_and_leaves_no_files(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "network:" not in done.stdout
    assert not list(tmp_path.iterdir())
