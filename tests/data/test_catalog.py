"""The named datasets. Downloads come from a server on loopback, never from the real addresses."""

import gzip
import hashlib
import socket
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from gluonts.dataset.repository import get_dataset
from hydra.utils import get_class

from cfbench import progress
from cfbench.data import catalog
from cfbench.errors import InputError

ROOT = Path(__file__).parents[2]
NAME = "macro/fred_qd.rda"
PUBLISHED = dict(catalog.FILES)


def source(name, **changes):
    settings = yaml.safe_load((ROOT / f"conf/dataset/{name}.yaml").read_text()) | changes
    return get_class(settings.pop("_target_"))(**settings)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and no network: every address is a closed port."""
    monkeypatch.setattr("pooch.os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name, file in PUBLISHED.items():
            url = f"http://127.0.0.1:{closed.getsockname()[1]}/{name}"
            monkeypatch.setitem(catalog.FILES, name, file._replace(url=url))
        yield tmp_path / "cache"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.delenv("CFBENCH_DATA", raising=False)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def serve(name, content):
        (tmp_path / "served").write_bytes(content)
        url = f"http://127.0.0.1:{server.server_port}/served"
        catalog.FILES[name] = catalog.Published(url, hashlib.sha256(content).hexdigest())
        return tmp_path / "served"

    yield serve
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "steps", "series", "train"),
    [("electricity", 26_304, 321, 21_044), ("traffic", 17_544, 862, 14_036)],
)
def test_a_full_size_file_is_downloaded_and_split_as_in_gluonts(publish, name, steps, series, train):
    digits = np.arange(steps, dtype=np.int16)[:, None] % 7 + np.arange(series, dtype=np.int16) % 3
    text = np.tile(np.frombuffer(b"0.5,", np.uint8), (*digits.shape, 1))
    text[..., 0] += digits.astype(np.uint8)
    text[:, -1, -1] = ord("\n")
    publish(f"lstnet/{name}.txt.gz", gzip.compress(text.tobytes(), 1))
    dataset = source(name).load(0)
    assert (dataset.train.length, dataset.horizon, dataset.windows) == (train, 24, 7)
    columns = list(map(int, dataset.panel.ids))
    assert np.array_equal(dataset.held_out(6).values, digits[train + 144 : train + 168, columns].T + 0.5)
    assert dataset.train.labels(torch.tensor([0]))[0] == pd.Timestamp(
        "2012" if name == "electricity" else "2015"
    ) + pd.Timedelta(hours=train)


def test_a_download_shows_progress_and_is_kept(publish, cache):
    served, seen = publish(NAME, bytes(200_000)), []

    @contextmanager
    def display(description, total):
        seen.append(-total)
        yield seen.append

    with progress.shown_on(display):
        assert catalog.local_path(NAME) == cache / NAME
    assert len(seen) > 2 and sum(seen) == 0
    served.unlink()
    assert catalog.local_path(NAME).read_bytes() == bytes(200_000)


def test_a_wrong_download_is_not_kept(publish, cache):
    served = publish(NAME, b"right")
    served.write_bytes(b"wrong")
    with pytest.raises(InputError, match="wrong checksum"):
        catalog.local_path(NAME)
    served.unlink()
    with pytest.raises(InputError, match="answered 404"):
        catalog.local_path(NAME)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_no_network_says_what_to_do(monkeypatch):
    monkeypatch.delenv("CFBENCH_DATA", raising=False)
    with pytest.raises(InputError, match=f"connection failed.*{NAME}.*CFBENCH_DATA"):
        catalog.local_path(NAME)


def test_the_users_folder_comes_first_and_is_never_changed(publish, tmp_path, monkeypatch):
    publish(NAME, b"right")
    catalog.local_path(NAME)
    own = tmp_path / "own" / NAME
    own.parent.mkdir(parents=True)
    own.write_bytes(b"edited")
    monkeypatch.setenv("CFBENCH_DATA", str(tmp_path / "own"))
    with pytest.raises(InputError, match="wrong checksum"):
        catalog.local_path(NAME)
    assert own.read_bytes() == b"edited"


def test_every_file_has_a_card():
    cards = "".join(card.read_text("utf-8") for card in (ROOT / "datasets").glob("*.md"))
    assert all(
        name in cards and file.url in cards and file.sha256 in cards for name, file in PUBLISHED.items()
    )


def test_m4_trains_on_the_train_file_and_tests_on_the_test_file(data_dir):
    train, test = (pd.read_csv(data_dir / f"m4/Hourly-{part}.csv", index_col=0) for part in ("train", "test"))
    dataset = source("m4_hourly").load(0)
    ids = list(dataset.panel.ids)
    np.testing.assert_allclose(dataset.held_out(0).values, test.loc[ids])
    np.testing.assert_allclose(dataset.train.to_frame().y, train.loc[ids].stack())
    assert not dataset.panel.clock.shared
    more = source("m4_hourly", windows=3).load(0)
    assert (
        torch.equal(more.held_out(2).values, dataset.held_out(0).values)
        and "96 steps before" in more.notes[0]
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_exchange_rate_is_what_gluonts_builds(data_dir, monkeypatch, tmp_path):
    read_csv = pd.read_csv
    with monkeypatch.context() as offline:
        offline.setattr(
            pd, "read_csv", lambda _, **options: read_csv(data_dir / "lstnet/exchange_rate.txt.gz", **options)
        )
        built = get_dataset("exchange_rate", path=tmp_path)
    dataset = source("exchange_rate").load(0)
    np.testing.assert_allclose(dataset.train.values, [entry["target"] for entry in built.train], 1e-6)
    ours = torch.cat([dataset.held_out(window).values for window in range(dataset.windows)])
    np.testing.assert_allclose(ours, [entry["target"][-30:] for entry in built.test], 1e-6)
    assert dataset.panel.clock.season == 1
    assert source("exchange_rate", windows=20).load(0).train.length == 6071
    assert source("exchange_rate", windows=60).load(0).train.length == 7588 - 1800
