"""Prints HyperQueue's seconds for an array of TASKS, then its median seconds for one task.

Usage: time_hyperqueue.py DIR TASKS. Its server listens on every address, so the benchmark runs
this in a network namespace. It has no journal here, so unlike Dunlin it syncs nothing.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from hyperqueue.client import Client
from hyperqueue.cluster import LocalCluster, WorkerConfig
from hyperqueue.job import Job


def seconds_for(client: Client, tasks: int, fifo: Path) -> float:
    """The client looks for a job's end only once a second, so the last task says when it runs."""
    job = Job()
    for _ in range(tasks - 1):
        job.program(["true"], stdout=None, stderr=None, priority=1)
    job.program(["true"], stdout=str(fifo), stderr=None)
    start = time.perf_counter()
    submitted = client.submit(job)
    fifo.read_bytes()
    seconds = time.perf_counter() - start
    client.wait_for_jobs([submitted])
    return seconds


def main() -> None:
    os.environ["TMPDIR"] = sys.argv[1]
    fifo = Path(sys.argv[1], "fifo")
    os.mkfifo(fifo)
    with LocalCluster(worker_config=WorkerConfig(cores=2)) as cluster:
        client = cluster.client()
        seconds_for(client, 1, fifo)
        array = seconds_for(client, int(sys.argv[2]), fifo)
        one = statistics.median(seconds_for(client, 1, fifo) for _ in range(20))
        print(array, one)


if __name__ == "__main__":
    main()
