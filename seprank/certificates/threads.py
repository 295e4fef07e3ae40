"""Sharing the pieces of a job among as many threads as BLAS is set to use."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_LEAST_ENTRIES = 2**20  # A smaller matrix is done before threads would pay.


@contextmanager
def shared_map(entries: int) -> Iterator[Map]:
    """Give a ``map`` for work on a matrix with that many entries.

    NumPy reduces modulo a prime on one thread, however many BLAS has. So each of our threads takes
    whole pieces, product and reduction together, and BLAS keeps to one thread until the block ends.
    """
    if entries < _LEAST_ENTRIES:
        yield map
        return

    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    blas = ThreadpoolController().select(user_api="blas")
    threads = min((library["num_threads"] for library in blas.info()), default=1)
    if threads == 1:
        yield map
        return
    with blas.limit(limits=1):
        pool = ThreadPoolExecutor(threads)
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
