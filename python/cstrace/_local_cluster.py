"""A Dask cluster on this machine, which listens on loopback alone."""
import asyncio
import contextlib
import logging
import signal
from typing import Any

from distributed import LocalCluster, Nanny, Status, WorkerPlugin

import cstrace

LOOPBACK = '127.0.0.1'
SECONDS_TO_START = 120  # without a limit, Dask restarts for ever a worker that dies as it starts


class IgnoreCtrlC(WorkerPlugin):  # type: ignore[misc]
    """The terminal signals the workers too, and each would print a traceback. The command closes them."""

    def setup(self, worker: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


class NannyWithBoundedClose(Nanny):  # type: ignore[misc]
    """In Dask 2024.12, a close during a restart fails an assertion, and the next close waits for it for ever."""

    async def close(self, *arguments: Any, **options: Any) -> Any:
        if self.status != Status.closing:
            return await super().close(*arguments, **options)
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self.finished(), SECONDS_TO_START)
        return 'OK'


def local_cluster(workers: int) -> Any:
    try:
        # The scheduler and each worker serve HTTP even with no dashboard, and by default on every interface.
        return LocalCluster(
            n_workers=workers, threads_per_worker=1, host=LOOPBACK, dashboard_address=f'{LOOPBACK}:0',
            worker_dashboard_address=f'{LOOPBACK}:0', scheduler_kwargs={'dashboard': False},
            silence_logs=logging.CRITICAL, death_timeout=SECONDS_TO_START, plugins=[IgnoreCtrlC()],
            worker_class=NannyWithBoundedClose)
    except (OSError, RuntimeError, AssertionError) as error:
        said = '' if isinstance(error, AssertionError) else str(error)
        why = said or f'a worker was not ready in {SECONDS_TO_START} s'
        raise cstrace.Error(f'the local cluster did not start: {why}; try fewer --jobs') from error
