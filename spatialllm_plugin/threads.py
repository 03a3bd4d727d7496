"""Use all cores for work that NumPy, GEOS or GDAL do outside Python's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .progress import Progress

T = TypeVar("T")
R = TypeVar("R")

CORES = min(os.cpu_count() or 1, 8)


def in_threads(work: Callable[[T], R], items: Sequence[T], progress: Progress) -> Iterator[R]:
    """The results in order. Only a few items are under way at a time, so that a cancel is quick."""
    with ThreadPoolExecutor(CORES) as pool:
        running: deque[Future[R]] = deque()
        for item in progress.each(items):
            running.append(pool.submit(work, item))
            if len(running) > CORES:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
