"""Where jobs run: in processes on this machine, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, Protocol

import joblib

log = logging.getLogger(__name__)

POLL_SECONDS = 2  # between looks at a cluster on which nothing has ended

Work = Callable[[Any], Any]
Started = Callable[[Any], None]


class Lost(RuntimeError):
    """Stands in for the result of an item whose process died."""


class Pool(Protocol):
    """Something that applies a function to items in other processes."""

    def run(self, work: Work, items: Sequence[Any], started: Started) -> Iterator[tuple[Any, Any]]:
        """Yield each item with `work(item)` as it ends, or with `Lost` if its process died.

        `started(item)` is called as an item starts, if the pool can tell.
        """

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
        self._size = workers or joblib.cpu_count()  # within affinity and cgroup limits
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Any], tuple[ProcessPoolExecutor, Any]] = {}

    def run(self, work: Work, items: Sequence[Any], started: Started) -> Iterator[tuple[Any, Any]]:
        """As `Pool.run`. Items start in order."""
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
        """Kill the busy processes, and let the idle ones end."""
        for worker, _ in self._busy.values():
            for process in worker._processes.values():
                process.kill()
        for worker in self._idle:
            worker.shutdown(wait=False)  # they end side by side, and Python waits as it exits


class ClusterPool:
    """A Dask scheduler's workers. They need Tempo installed, and no shared disk.

    `patience` is how many seconds the scheduler may take to answer.
    """

    def __init__(self, address: str, patience: float = 30) -> None:
        try:
            import distributed
        except ImportError:
            raise ValueError(
                '--cluster needs Dask: in Tempo\'s folder, pip install ".[cluster]"'
            ) from None
        self._dask, self._address = distributed, address
        try:
            self._client = distributed.Client(address, timeout=patience, set_as_default=False)
        except OSError as error:
            raise ConnectionError(f"no Dask scheduler answers at {address}: {error}") from None

    def run(self, work: Work, items: Sequence[Any], started: Started) -> Iterator[tuple[Any, Any]]:
        """As `Pool.run`. Raises a ConnectionError if the scheduler is lost."""
        try:
            yield from self._results(work, items)
        except (OSError, CancelledError, self._dask.client.ClosedClientError):
            # Dask is trying to reconnect, and would log a traceback when `close` stops that.
            logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
            raise ConnectionError(
                f"lost the Dask scheduler at {self._address}. Finished runs are kept; "
                "run the command again to do the rest"
            ) from None

    def _results(self, work: Work, items: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        futures = {self._client.submit(work, item, pure=False): item for item in items}
        had_workers = True
        while futures:
            ended = [future for future in futures if future.done()]
            for future in sorted(ended, key=lambda future: future.cancelled()):
                try:
                    result = future.result()
                except self._dask.KilledWorker:
                    result = Lost("it killed each worker that tried it")
                except (ImportError, AttributeError) as error:  # it could not even be unpickled
                    result = Lost(f"its worker lacks this version of Tempo: {error}")
                yield futures.pop(future), result
            if ended:
                continue
            if self._client.status != "running":
                raise ConnectionError
            has_workers = bool(self._client.nthreads())
            if had_workers and not has_workers:
                log.warning(f"the cluster at {self._address} has no workers; waiting for one")
            had_workers = has_workers
            with suppress(TimeoutError), self._client.as_current():
                self._dask.wait(list(futures), POLL_SECONDS, return_when="FIRST_COMPLETED")

    def close(self) -> None:
        """Leave the cluster, which cancels this command's jobs."""
        self._client.close()
