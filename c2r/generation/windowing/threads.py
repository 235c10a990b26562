"""Overlap reading and writing with generation, which stays in the caller's thread.

torch's device, autocast and compiled graphs belong to a thread, and so do signals. Threads here inherit the caller's
context, so their messages reach its listener.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Semaphore
from typing import Any

from c2r.media.frames import Size

MAX_QUEUED_PIXELS = 81 * 1280 * 720
_END, _ABORTED = object(), object()


def queue_length(window_length: int, size: Size) -> int:
    """Count the frames that may wait between two threads: a window of them, unless they are large."""
    return max(1, min(window_length, MAX_QUEUED_PIXELS // (size[0] * size[1])))


def ahead[T](items: Iterable[T], count: int) -> Iterator[T]:
    """Yield the items, which another thread reads up to `count` ahead."""
    pool = ThreadPoolExecutor(1, "c2r-read")
    read: Any = partial(pool.submit, copy_context().run, partial(next, iter(items), _END))
    try:
        pending = deque(read() for _ in range(count))
        while (item := pending.popleft().result()) is not _END:
            pending.append(read())
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def consume_behind[T](items: Iterable[T], consume: Callable[[Iterator[T]], object], count: int) -> None:
    """Call `consume(items)` in another thread, up to `count` items behind. An error in either thread ends both."""
    queue, room, stream = SimpleQueue[Any](), Semaphore(0), iter(items)

    def received() -> Iterator[T]:
        room.release(count)  # only now, so that nothing is generated for a consumer that refuses to start
        while (item := queue.get()) is not _END:
            if item is _ABORTED:
                raise CancelledError
            room.release()
            yield item

    with ThreadPoolExecutor(1, "c2r-write") as pool:
        last = _ABORTED
        try:
            consumer = pool.submit(copy_context().run, consume, received())
            consumer.add_done_callback(lambda _: room.release())
            while room.acquire() and not consumer.done() and (item := next(stream, _END)) is not _END:
                queue.put(item)
            last = _END
        finally:
            queue.put(last)
    consumer.result()
