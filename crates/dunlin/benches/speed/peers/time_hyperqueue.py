"""Prints HyperQueue's seconds for an array of TASKS, then its median seconds for one task.

Usage: time_hyperqueue.py DIR TASKS. Its server listens on every address, so the benchmark runs
this in a network namespace. It has no journal here, so unlike Dunlin it syncs nothing.
"""

import statistics
import sys
import time
from pathlib import Path

from hyperqueue.client import Client
from hyperqueue.cluster import LocalCluster, WorkerConfig
from hyperqueue.job import Job


def seconds_for(client: Client, tasks: int) -> float:
    job = Job()
    for _ in range(tasks):
        job.program(["true"], stdout=None, stderr=None)
    start = time.perf_counter()
    client.wait_for_jobs([client.submit(job)])
    return time.perf_counter() - start


def main() -> None:
    with LocalCluster(Path(sys.argv[1]), WorkerConfig(cores=2)) as cluster:
        client = cluster.client()
        seconds_for(client, 1)
        array = seconds_for(client, int(sys.argv[2]))
        print(array, statistics.median(seconds_for(client, 1) for _ in range(20)))


if __name__ == "__main__":
    main()
