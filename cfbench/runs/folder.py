"""Output folders: claimed by one process, written atomically, and stamped with a format version."""

from __future__ import annotations

import json
import os
import re
import secrets
import shlex
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import yaml

from cfbench.errors import CfbenchError, RunError, some_of
from cfbench.runs.settings import differences, settings_hash, with_effect

FORMAT_VERSION = 3  # `migration` reads the earlier ones
MANIFEST, CONFIG, PAGE = "run.json", "config.yaml", "report.html"
LOCK, UNFINISHED_SUFFIX = ".lock", ".partial"
CHECKED_SUFFIXES = (".csv", ".parquet", ".pt", ".yaml")
CHANGED = "it has changed since the run wrote it"
RECORDED_PACKAGES = ("cfbench", "torch", "lightning", "gluonts", "numpy", "pandas")


class Folder:
    """One job's output. `Folder.open` reads one; `claim` gives one that may be written."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self.manifest = path, manifest

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Folder:
        folder = cls(Path(path).expanduser(), {})
        if not folder.has(MANIFEST):
            raise RunError(f"{path} is not a run folder: it has no {MANIFEST}.")
        folder.manifest = folder.read(MANIFEST, _read_manifest)
        if folder.manifest["format_version"] > FORMAT_VERSION:
            raise RunError(f"{path} was written by a newer cfbench. Upgrade to open it.")
        return folder

    @property
    def finished(self) -> bool:
        return bool(self.manifest.get("finished"))

    def config(self) -> dict[str, Any]:
        """As today's code would have written it."""

        def unchanged(path: Path) -> dict[str, Any]:
            config = yaml.safe_load(path.read_bytes())
            if not isinstance(config, dict):
                raise ValueError(CHANGED)
            if self.is_current:
                recorded = settings_hash(config)
            else:
                from cfbench.runs import migration  # it imports the models, which a sweep does not need

                config, recorded = migration.config(config, self.manifest["format_version"])
            if recorded != self.manifest["settings"]:
                raise ValueError(CHANGED)
            return config

        return self.read(CONFIG, unchanged)

    def write_config(self, config: Mapping[str, Any]) -> None:
        self.write(CONFIG, yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True))

    def settings(self) -> str | None:
        """The hash of `config`."""
        return (
            self.manifest.get("settings")
            if self.is_current or not self.has(CONFIG)
            else settings_hash(self.config())
        )

    @property
    def is_current(self) -> bool:
        return self.manifest["format_version"] == FORMAT_VERSION

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read(self, name: str, reader: Callable[[Path], Any]) -> Any:
        """A file that was cut short can still parse, so a finished run's are held to their checksums."""
        path, recorded = self.path / name, self.manifest.get("checksums", {}).get(name)
        try:
            if recorded and recorded != _checksum(path):
                raise ValueError(CHANGED)
            return reader(path)
        except CfbenchError:
            raise
        except Exception as error:  # each format's reader has errors of its own
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].partition(". ")[0]
            raise RunError(f"{path} is missing or damaged: {cause or type(error).__name__}.") from error

    def write(self, name: str, content: bytes | str | Callable[[BinaryIO], object]) -> None:
        """The file appears whole or not at all. `content` is its bytes or text, or writes to an open file."""
        path = self.path / name
        unfinished = path.with_name(path.name + UNFINISHED_SUFFIX)
        try:
            path.parent.mkdir(exist_ok=True)
            with unfinished.open("wb") as file:
                if callable(content):
                    content(file)
                else:
                    file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise RunError(
                f"Cannot write {path}: {cause}. What was saved before is intact. {how_to_continue(self.path)}"
            ) from error
        finally:
            with suppress(OSError):
                unfinished.unlink()

    def remove(self, name: str) -> None:
        for suffix in ("", UNFINISHED_SUFFIX):
            (self.path / (name + suffix)).unlink(missing_ok=True)

    def replace_outputs(self, files: Iterable[tuple[str, str | bytes]]) -> None:
        """Write files by name, and remove those that only the last such call wrote."""
        earlier, names = self.manifest.get("outputs", []), []
        for name, content in files:
            self.write(name, content)
            names.append(name)
        for name in (path.relative_to(self.path).as_posix() for path in self.path.glob("*/*")):
            if name in earlier and name not in names:
                self.remove(name)
        self.record(outputs=names)

    def record(self, **facts: Any) -> None:
        self.manifest.update(facts)
        self.write(MANIFEST, json.dumps(self.manifest, indent=2, ensure_ascii=False))

    def finish(self) -> None:
        files = sorted(
            p for p in (*self.path.glob("*"), *self.path.glob("*/*")) if p.suffix in CHECKED_SUFFIXES
        )
        checksums = {p.relative_to(self.path).as_posix(): _checksum(p) for p in files if p.is_file()}
        self.record(finished=True, checksums=checksums)


def _checksum(path: Path) -> str:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _read_manifest(path: Path) -> dict[str, Any]:
    manifest = json.loads(path.read_bytes())
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        raise ValueError("it records no format version")
    return manifest


def slug(*words: object) -> str:
    """A safe folder name, whatever the words hold."""
    safe = (re.sub(r"\W+", "_", str(word)).strip("_") or "_" for word in words)
    return "-".join(word.encode()[:40].decode(errors="ignore") for word in safe)


def fresh_path(*words: object) -> Path:
    """A path under outputs/ that no other job has, named by the time and the words."""
    return Path("outputs", f"{datetime.now():%Y-%m-%d_%H%M%S}-{slug(*words)}-{secrets.token_hex(2)}")


def how_to_continue(path: Path) -> str:
    return f"To continue, repeat the command with out={shlex.quote(str(path))}"


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The operating system holds the lock, so a process that is killed leaves none behind."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise RunError(f"Another process is writing {path}. Wait for it, or choose another out=.") from error
    except OSError as error:
        raise RunError(f"Cannot write to {path}: {error.strerror}. Choose another out=.") from error
    with lock:
        try:
            yield
        except KeyboardInterrupt as interrupt:
            # A sweep's lock is outermost, and its folder is the one to name.
            interrupt.__notes__ = [how_to_continue(path)]
            raise


@contextmanager
def claim_sweep(path: Path) -> Iterator[None]:
    """The folder in which a sweep's jobs claim theirs."""
    if (path / MANIFEST).exists():
        raise RunError(f"{path} holds a single run. A sweep needs a folder of its own; choose another out=.")
    with _locked(path):
        yield


@contextmanager
def claim(
    path: str | os.PathLike[str], kind: str, config: Mapping[str, Any], fingerprint: str | None = None
) -> Iterator[Folder]:
    """The folder for this job: a new one, or the same job's earlier one, which may already be finished."""
    path = Path(path).expanduser()
    names = {p.name for p in path.glob("*")}
    if MANIFEST not in names and names - {LOCK, MANIFEST + UNFINISHED_SUFFIX}:
        raise RunError(f"{path} already holds other files. Choose an empty or new folder with out=.")
    with _locked(path):
        is_new = not (path / MANIFEST).exists()
        identity = {"kind": kind, "settings": settings_hash(config), "data": fingerprint}
        folder = Folder(path, {}) if is_new else Folder.open(path)
        try:
            if is_new:
                folder.record(format_version=FORMAT_VERSION, finished=False, **identity, versions=_versions())
            _require_same_job(folder, identity, config)
            if not folder.finished and not folder.is_current:
                # In this order, a process killed in between leaves no config that fails its hash.
                folder.remove(CONFIG)
                folder.record(format_version=FORMAT_VERSION, **identity)
            if not folder.has(CONFIG):
                folder.write_config(config)
            yield folder
        except Exception:
            if is_new and {p.name for p in path.iterdir()} <= {MANIFEST, CONFIG, LOCK}:
                # Nothing was computed, so the corrected command may use the folder.
                for name in (CONFIG, MANIFEST):
                    folder.remove(name)
            raise


def _require_same_job(folder: Folder, identity: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    advice = "Nothing was overwritten; choose another out=."
    if folder.manifest.get("kind") != identity["kind"]:
        raise RunError(f"{folder.path} holds the output of another command. {advice}")
    if folder.settings() != identity["settings"]:
        changed = differences(with_effect(folder.config()), with_effect(config)) if folder.has(CONFIG) else []
        raise RunError(f"{folder.path} holds a run with other settings ({some_of(changed)}). {advice}")
    if folder.manifest.get("data") != identity["data"]:
        raise RunError(f"The data has changed since the run in {folder.path}. {advice}")


def _versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in RECORDED_PACKAGES}
