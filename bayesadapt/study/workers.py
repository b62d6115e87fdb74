"""Supervised worker processes, on this machine or under a Dask scheduler.

Each thread of a back end owns one child process. So a crash or a hang costs one block, never
its neighbours, and a block has a process's global state to itself even on a threaded worker.
"""

import faulthandler
import multiprocessing
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import loky
import psutil
from numba.core import event

from bayesadapt.study.block import Block, Cell, run_block
from bayesadapt.study.fingerprint import numerics_hash
from bayesadapt.study.records import Piece, Status

_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
# Compilation alone passes loky's limit on growth, beyond which it would restart the worker.
_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
_ATTEMPTS = 3


class _Watchdog(event.Listener):
    """Notes the current cell in a file, and ends the process with a traceback if it overruns."""

    def __init__(self, log: IO[bytes], limit: float | None) -> None:
        self.log, self.limit, self.compiling = log, limit, 0

    def announce(self, cell: Cell) -> None:
        self.log.seek(0)
        self.log.write(b"%12d %12d\n" % cell)
        self._arm()

    def _arm(self) -> None:
        if self.limit and not self.compiling:
            faulthandler.dump_traceback_later(self.limit, file=self.log, exit=True)

    def on_start(self, _: Any) -> None:
        self.compiling += 1
        faulthandler.cancel_dump_traceback_later()

    def on_end(self, _: Any) -> None:
        self.compiling -= 1
        self._arm()


def _run_watched(block: Block, log_path: str) -> Piece:
    with open(log_path, "wb", buffering=0) as log:
        watchdog = _Watchdog(log, block.time_limit)
        faulthandler.enable(log)
        try:
            with event.install_listener("numba:compiler_lock", watchdog):
                return run_block(block, watchdog.announce)
        finally:
            faulthandler.cancel_dump_traceback_later()
            faulthandler.disable()


def _exit_with(parent: int) -> None:
    """Leave no worker behind when the driver is killed."""

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _Children:
    """One child process for each calling thread."""

    def __init__(self) -> None:
        self._pools: dict[int, loky.ProcessPoolExecutor] = {}
        self._closed = False

    def call(self, function: Callable, *arguments: Any) -> Any:
        thread = threading.get_ident()
        if self._closed:
            raise RuntimeError("the run was stopped.")
        if thread not in self._pools:
            self._pools[thread] = loky.ProcessPoolExecutor(
                1, timeout=120, initializer=_exit_with, initargs=(os.getpid(),), env=_ENVIRONMENT
            )
        try:
            return self._pools[thread].submit(function, *arguments).result()
        except loky.BrokenProcessPool:
            self._pools.pop(thread).shutdown(wait=False)
            raise

    def supervise(self, block: Block) -> Piece:
        """Run a block; a cell that overruns, or keeps killing its worker, gets a verdict."""
        deaths: Counter[str] = Counter()
        while True:
            with tempfile.TemporaryDirectory() as folder:
                log = Path(folder, "log")
                log.touch()
                try:
                    return self.call(_run_watched, block, str(log))
                except loky.BrokenProcessPool as error:
                    place, _, trace = log.read_text(errors="replace").partition("\n")
                    deaths[place] += 1
                    if trace.startswith("Timeout"):
                        verdict = Status.TIMED_OUT, f"{trace}Stopped after {block.time_limit:g} s."
                    elif deaths[place] < _ATTEMPTS:
                        continue
                    elif place:
                        verdict = Status.CRASHED, f"{trace}The worker died {_ATTEMPTS} times here."
                    else:
                        raise OSError(f"a worker cannot start: {error}") from error
            replicate, series = map(int, place.split())
            block = replace(block, verdicts={**block.verdicts, (replicate, series): verdict})

    def close(self) -> None:
        self._closed = True
        for pool in list(self._pools.values()):
            pool.shutdown(kill_workers=True)


_ON_CLUSTER = _Children()


def _supervise_on_cluster(block: Block, expected: str) -> Piece:
    if numerics_hash() != expected:
        raise ValueError("a worker has another version of bayesadapt; install the same everywhere.")
    multiprocessing.current_process().daemon = False  # or Dask's workers may have no children
    return _ON_CLUSTER.supervise(block)


@dataclass(frozen=True)
class Backend:
    submit: Callable[[Block], Future]
    capacity: Callable[[], int]
    """How many blocks to keep in flight."""


def local_jobs(jobs: int | None) -> int:
    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs is {jobs}; use at least 1, or leave it out for all cores.")
    return jobs or loky.cpu_count()


@contextmanager
def backend(jobs: int | None, scheduler: str | None) -> Iterator[Backend]:
    """Local processes, or the workers of the Dask scheduler at an address."""
    executor: Executor
    if scheduler is None:
        children, count = _Children(), local_jobs(jobs)
        executor = ThreadPoolExecutor(count)
        try:
            yield Backend(
                lambda block: executor.submit(children.supervise, block), lambda: count + 1
            )
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            children.close()
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: install with the extra [cluster].") from None
    with Client(scheduler, timeout=10, set_as_default=False) as client:
        executor = client.get_executor(pure=False, retries=0)
        yield Backend(
            lambda block: executor.submit(_supervise_on_cluster, block, numerics_hash()),
            lambda: 2 * sum(client.nthreads().values()) + 1,
        )
