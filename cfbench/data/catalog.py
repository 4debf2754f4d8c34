"""Public data files: where they are looked for, downloaded from, and what they must contain."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from cfbench import progress
from cfbench.errors import InputError, require_choice

_GITHUB = "https://raw.githubusercontent.com"
_M4 = f"{_GITHUB}/Mcompetitions/M4-methods/6c1067e5a57161249b17289a565178dc7a3fb3ca/Dataset"
_LSTNET = f"{_GITHUB}/laiguokun/multivariate-time-series-data/7f402f185cc2435b5e66aed13a3b560ed142e023"
_BVAR = f"{_GITHUB}/nk027/bvar/6919c2fbea6625c8c870a71a35f7b376a0a95474"
_TIMEOUT_SECONDS = 30


class Published(NamedTuple):
    url: str
    sha256: str


FILES = {
    "m4/Hourly-train.csv": Published(
        f"{_M4}/Train/Hourly-train.csv", "ea59b7783573c49077a835ab6465c7d66f1474783360f310988a9a737fbca62f"
    ),
    "m4/Hourly-test.csv": Published(
        f"{_M4}/Test/Hourly-test.csv", "71a57fccb15e534d973626ada4fb87febf789e9317715b7cc6dd3b5f90db6f42"
    ),
    "lstnet/electricity.txt.gz": Published(
        f"{_LSTNET}/electricity/electricity.txt.gz",
        "3c4c069588198c1fcc95cace7bb69c99922129edfd673b7286661dad20badefa",
    ),
    "lstnet/traffic.txt.gz": Published(
        f"{_LSTNET}/traffic/traffic.txt.gz",
        "c7be5a00519d344a5ec0eabdbfec5ea0c7dd1eed5f9b1a3843a93bb88086a56d",
    ),
    "lstnet/exchange_rate.txt.gz": Published(
        f"{_LSTNET}/exchange_rate/exchange_rate.txt.gz",
        "6a4fbb561dcdee43f071a83badbeec9223a335552278348656738b556f1c2e9d",
    ),
    "macro/fred_qd.rda": Published(
        f"{_BVAR}/data/fred_qd.rda", "d31fccb6a4cb06c1fbf02d1129e7d1d0851d8c468f8a5f1e3732f27f9c1dad42"
    ),
}


def local_path(name: str) -> Path:
    """A file of `FILES`, checked: from under CFBENCH_DATA, else the user's cache, else downloaded to it."""
    import pooch

    require_choice("The data file", name, FILES)
    cached = pooch.os_cache("cfbench") / name
    folder = os.environ.get("CFBENCH_DATA")
    for path in [Path(folder).expanduser() / name, cached] if folder else [cached]:
        if path.is_file():
            if pooch.file_hash(str(path)) != FILES[name].sha256:
                raise InputError(
                    f"{path} has the wrong checksum, so it is not the published file. Remove it to download "
                    "a fresh copy, or read it as your own data with dataset=file."
                )
            return path
    _download(name, cached)
    return cached


def _download(name: str, path: Path) -> None:
    """Pooch writes a temporary file, and moves it into place only if its checksum is right."""
    import pooch
    import requests

    url, sha256 = FILES[name]
    by_hand = f"or save that file as {name} under a folder and set CFBENCH_DATA to the folder."
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent, downloader=_stream)
    except requests.RequestException as error:
        answer = error.response
        cause = "the connection failed" if answer is None else f"the server answered {answer.status_code}"
        raise InputError(f"Could not download {url}: {cause}. Check the network, {by_hand}") from error
    except ValueError as error:
        raise InputError(
            f"The download of {url} has the wrong checksum and was discarded. Try again, {by_hand}"
        ) from error
    except OSError as error:
        raise InputError(f"Could not save {url} in {path.parent}. Make room there, {by_hand}") from error


def _stream(url: str, output_file: str, _pooch: object) -> None:
    """A pooch downloader that reports to our own progress display."""
    import requests

    with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        # The length of a response that was compressed in transit says nothing about the file's.
        size = None if "content-encoding" in response.headers else response.headers.get("content-length")
        task = progress.task(f"Downloading {url.rpartition('/')[2]}", int(size) if size else None)
        with task as advance, Path(output_file).open("wb") as file:
            for chunk in response.iter_content(1 << 16):
                advance(file.write(chunk))
