"""Where jobs run: in processes on this machine, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol

from numba import config

Work = Callable[[Any], Any]
Started = Callable[[Any], None]


class Lost(RuntimeError):
    """Stands in for the result of an item whose process died."""


class Pool(Protocol):
    def run(self, work: Work, items: Sequence[Any], started: Started) -> Iterator[tuple[Any, Any]]:
        """Yield each item with `work(item)` as it ends."""

    def close(self) -> None:
        """Stop at once."""


def _prepare_worker() -> None:
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


class LocalPool:
    """One process a core. Each has an executor of its own, so a crash costs only its own item."""

    def __init__(self, workers: int | None = None) -> None:
        self._size = workers or config.NUMBA_DEFAULT_NUM_THREADS  # the cores this process may use
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Any], tuple[ProcessPoolExecutor, Any]] = {}

    def run(self, work: Work, items: Sequence[Any], started: Started) -> Iterator[tuple[Any, Any]]:
        waiting = list(items)[::-1]
        while waiting or self._busy:
            while waiting and len(self._busy) < self._size:
                context, item = multiprocessing.get_context("spawn"), waiting.pop()
                worker = (self._idle or [ProcessPoolExecutor(1, context, _prepare_worker)]).pop()
                self._busy[worker.submit(work, item)] = worker, item
                started(item)
            for future in wait(self._busy, return_when=FIRST_COMPLETED).done:
                worker, item = self._busy.pop(future)
                if isinstance(future.exception(), BrokenProcessPool):
                    yield item, Lost("its process died: it crashed, exited or ran out of memory")
                else:
                    self._idle.append(worker)
                    yield item, future.result()

    def close(self) -> None:
        for worker, _ in self._busy.values():
            for process in worker._processes.values():
                process.kill()
        for worker in self._idle:
            worker.shutdown(wait=False)  # they end side by side, and Python waits as it exits


class ClusterPool:
    """A Dask scheduler's workers. They need Tempo installed, and no shared disk."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise ValueError(
                '--cluster needs Dask: in Tempo\'s folder, pip install ".[cluster]"'
            ) from None
        self._dask, self._client = distributed, distributed.Client(address, timeout=30)

    def run(self, work: Work, items: Sequence[Any], started: Started) -> Iterator[tuple[Any, Any]]:
        futures = {self._client.submit(work, item, pure=False): item for item in items}
        for future in self._dask.as_completed(futures):
            try:
                result = future.result()
            except self._dask.KilledWorker:
                result = Lost("it killed each worker that tried it")
            yield futures.pop(future), result

    def close(self) -> None:
        self._client.close()
