"""DDP within one job. The job's own process is rank 0, and the others only train.

Lightning's launcher would run the whole program again in each, and so claim the run's folder several times.
"""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cloudpickle
import torch.distributed as distributed
from hydra.core.utils import env_override
from lightning.pytorch.plugins.environments import LightningEnvironment

from cfbench import pool
from cfbench.errors import ModelError

WORKER = "import sys; sys.path[:] = sys.argv[1:]; import {0} as processes; processes.serve()"
READY = "ready"


class StartedProcesses(LightningEnvironment):
    def __init__(self, rank: int) -> None:
        super().__init__()
        self.rank = rank

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.rank

    def node_rank(self) -> int:
        return 0


@contextmanager
def _in_group(rank: int, count: int, backend: str, meeting: Path) -> Iterator[None]:
    """They meet through a file and talk over the loopback interface, so nothing is open to the network."""
    loopback = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))
    with env_override(loopback):
        distributed.init_process_group(backend, meeting.as_uri(), world_size=count, rank=rank)
        try:
            yield
        finally:
            distributed.destroy_process_group()


@contextmanager
def beside_others(work: Callable[[int], object], count: int, backend: str) -> Iterator[None]:
    """Inside, ranks 1 to `count` − 1 each run `work(rank)`, and this process is rank 0 of their group."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        meeting, logs = Path(scratch, "meeting"), [Path(scratch, f"{rank}.log") for rank in range(1, count)]
        others = []
        for log in logs:
            command, errors = (
                [sys.executable, "-P", "-c", WORKER.format(__name__), *sys.path],
                stack.enter_context(log.open("wb")),
            )
            # In a session of its own, Ctrl-C reaches only this process, which then ends the others.
            others.append(
                stack.enter_context(
                    subprocess.Popen(
                        command,
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=errors,
                        start_new_session=True,
                    )
                )
            )
            stack.callback(others[-1].kill)
        try:
            for rank, other in enumerate(others, 1):
                assert other.stdin and other.stdout
                cloudpickle.dump(
                    (work, rank, count, backend, meeting, max(pool.size() // count, 1)), other.stdin
                )
                other.stdin.close()
                if READY.encode() not in map(bytes.strip, other.stdout):
                    raise BrokenPipeError
            with _in_group(0, count, backend, meeting):
                yield
        except (BrokenPipeError, RuntimeError) as error:
            causes = [
                log.read_text().strip().rpartition("\n")[2] for log in logs if "Traceback" in log.read_text()
            ]
            if isinstance(error, ModelError) or not (causes or isinstance(error, BrokenPipeError)):
                raise
            raise ModelError(f"A training process failed: {''.join(causes[:1]) or 'it was ended'}") from error


def serve() -> None:
    """The main function of a rank other than 0. It reads its work from its parent's pipe."""
    work, rank, count, backend, meeting, workers = pickle.load(sys.stdin.buffer)
    print(f"\n{READY}", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe from here on
    with _in_group(rank, count, backend, meeting), pool.workers(workers):
        try:
            work(rank)
        except Exception:
            # Rank 0 reads the cause as soon as this process leaves the group, so it is written first.
            traceback.print_exc()
            sys.stderr.flush()
            raise SystemExit(1) from None
