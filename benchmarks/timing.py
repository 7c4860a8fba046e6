"""How calls are timed, and on what."""

import platform
import statistics
import time
from importlib.metadata import version

import numpy as np
import threadpoolctl

from markova.parallel import thread_count


def seconds(call, budget=0.25):
    """The median of warm calls: as many as fit in the budget, and at least two."""
    time.sleep(0.12)  # the last library's threads spin for a while before they sleep
    times, start = [], time.perf_counter()
    while len(times) < 2 or time.perf_counter() - start < budget:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


def lead(ours, theirs, turns=5):
    """How many times faster the first call is. Each has its best turn, as the machine's other users come and go."""
    times = [(seconds(ours, 0.05), seconds(theirs, 0.05)) for _ in range(turns)]
    return min(second for _, second in times) / min(first for first, _ in times)


def once(call):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def dgemm_rate():
    """Floating-point operations a second in a large matrix product, on all threads."""
    square = np.random.default_rng(0).random((1024, 1024))
    return 2 * 1024**3 / seconds(lambda: square @ square)


def describe_machine():
    blas = {pool.get("architecture") for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "hmmlearn", "dynamax", "jax"))
    return f"{platform.machine()}, {thread_count()} threads, BLAS kernels {sorted(map(str, blas))}; {packages}"
