"""Opening a file that may be gzipped, and refusing one that is too large."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import IO, cast

from cfbench.errors import InputError

MAX_FILE_BYTES = 4_000_000_000  # once unpacked
_BEST_GZIP_RATIO = 1032


def format_of(path: Path) -> str:
    """The extension in lower case, without a last .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> IO[bytes]:
    return cast("IO[bytes]", gzip.open(path)) if _is_gzipped(path) else path.open("rb")


def require_size_fits(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MAX_FILE_BYTES / 1e9:g} GB. Keep fewer series or a "
            "shorter period, or save it as Parquet."
        )


def require_text_fits(path: Path) -> None:
    size = path.stat().st_size
    require_size_fits(path, size)
    if _is_gzipped(path) and size * _BEST_GZIP_RATIO > MAX_FILE_BYTES:
        # gzip records a size only modulo 4 GiB, so it has to be counted. Nothing is kept.
        with open_bytes(path) as stream:
            require_size_fits(path, stream.seek(MAX_FILE_BYTES + 1))


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
