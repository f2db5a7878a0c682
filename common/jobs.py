"""Runs one function on many inputs: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import psutil

from common.errors import KitError

Label = TypeVar("Label")
Job = TypeVar("Job")
Value = TypeVar("Value")
BYTES_PER_WORKER = 2**30
WORKER_TIMEOUT = 60


def _get_default_worker_count() -> int:
    """Return the number of usable cores, capped so that each worker has `BYTES_PER_WORKER` free."""
    has_affinity = hasattr(os, "sched_getaffinity")
    core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    memory_limit = int(psutil.virtual_memory().available) // BYTES_PER_WORKER
    return max(1, min(core_count, memory_limit))


def _initialize_worker() -> None:
    """Make this worker ignore Ctrl-C, and exit when its parent exits or is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _open_local_pool(worker_count: int) -> Iterator[tuple[Executor, int]]:
    existing_children = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(worker_count, mp_context=context, initializer=_initialize_worker)
    try:
        yield pool, worker_count
    except BaseException:
        for worker in set(multiprocessing.active_children()) - existing_children:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _connect_to_cluster(address: str, local_worker_count: int) -> Iterator[tuple[Executor, int]]:
    """Yield an executor for the Dask scheduler at `address`, and its number of parallel jobs.

    If no worker joins within `WORKER_TIMEOUT` seconds, yield a local process pool instead.
    """
    try:
        from distributed import Client

        client = Client(address, timeout=20, set_as_default=False)
    except ImportError as error:
        raise KitError('--scheduler needs Dask: pip install ".[cluster]" in the kit.') from error
    except (OSError, ValueError) as error:
        raise KitError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        if _wait_for_worker(client, address):
            yield client.get_executor(pure=False), max(4, sum(client.nthreads().values()))
            return
    print("No worker has joined, so this machine runs the jobs.", file=sys.stderr)
    with _open_local_pool(local_worker_count) as pool:
        yield pool


def _wait_for_worker(client: Any, address: str) -> bool:
    if not client.nthreads():
        message = f"The Dask scheduler at {address} has no workers. Waiting {WORKER_TIMEOUT} s."
        print(message, file=sys.stderr)
    deadline = time.monotonic() + WORKER_TIMEOUT
    while not client.nthreads() and time.monotonic() < deadline:
        time.sleep(0.2)
    return bool(client.nthreads())


def run_jobs(
    function: Callable[[Job], Value],
    jobs: Iterable[tuple[Label, Job]],
    worker_count: int | None = None,
    scheduler: str | None = None,
) -> Generator[tuple[Label, Future[Value]], None, None]:
    """Call `function` on each job in parallel, and yield (label, future) in completion order.

    `jobs` is consumed lazily, so memory does not grow with its length. A job must contain all its
    data, since a cluster shares no files. If `jobs` is empty, no worker is started.
    """
    jobs = iter(jobs)
    first_job = next(jobs, None)
    if first_job is None:
        return
    jobs = itertools.chain([first_job], jobs)
    worker_count = worker_count or _get_default_worker_count()
    if scheduler:
        pool_context = _connect_to_cluster(scheduler, worker_count)
    else:
        pool_context = _open_local_pool(worker_count)
    labels_by_future: dict[Future[Value], Label] = {}
    with pool_context as (pool, concurrency):
        while True:
            for label, job in itertools.islice(jobs, 2 * concurrency - len(labels_by_future)):
                labels_by_future[pool.submit(function, job)] = label
            if not labels_by_future:
                return
            for future in wait(labels_by_future, return_when=FIRST_COMPLETED).done:
                yield labels_by_future.pop(future), future
