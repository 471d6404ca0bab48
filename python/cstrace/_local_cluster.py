"""A Dask cluster on this machine, which listens on loopback alone."""
import logging
import signal
from typing import Any

from distributed import LocalCluster, WorkerPlugin

import cstrace

LOOPBACK = '127.0.0.1'
SECONDS_TO_START = 120  # without a limit, Dask restarts for ever a worker that dies as it starts


class IgnoreCtrlC(WorkerPlugin):  # type: ignore[misc]
    """The terminal signals the workers too, and each would print a traceback. The command closes them."""

    def setup(self, worker: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def local_cluster(workers: int) -> Any:
    try:
        # The scheduler and each worker serve HTTP even with no dashboard, and by default on every interface.
        return LocalCluster(
            n_workers=workers, threads_per_worker=1, host=LOOPBACK, dashboard_address=f'{LOOPBACK}:0',
            worker_dashboard_address=f'{LOOPBACK}:0', scheduler_kwargs={'dashboard': False},
            silence_logs=logging.CRITICAL, death_timeout=SECONDS_TO_START, plugins=[IgnoreCtrlC()])
    except (OSError, RuntimeError) as error:
        why = str(error) or f'a worker was not ready in {SECONDS_TO_START} s'
        raise cstrace.Error(f'the local cluster did not start: {why}; try fewer --jobs') from error
