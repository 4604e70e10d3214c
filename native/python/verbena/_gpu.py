"""GPUs, as libverbena opens them and as PyTorch orders their work."""

import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ._native import Handle, call


@functools.cache
def device(index: int) -> Handle:
    """Returns the verbena_gpu of CUDA's index, which stays open."""
    handle = Handle()
    call("gpu_open", index, 0, handle.out)
    return handle


def index_of(tensor: Any) -> int | None:
    """Returns the GPU that holds a tensor, or None for the host."""
    if tensor.device.type == "cpu":
        return None
    if tensor.device.type != "cuda":
        raise TypeError(f"a tensor on the device {tensor.device} cannot be moved; use .cpu()")
    return int(tensor.device.index)


def synchronize(index: int) -> None:
    """Waits for the kernels on this thread's current stream of that GPU."""
    sys.modules["torch"].cuda.current_stream(index).synchronize()


class Streams:
    """The calling thread's current streams on some GPUs, and its current GPU, for a worker to take over."""

    def __init__(self, indexes: Iterable[int]) -> None:
        self._streams = []
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        if cuda and cuda.is_initialized():
            current = cuda.current_device()
            # Entering a stream selects its GPU, so the current one is last.
            self._streams = [cuda.current_stream(index) for index in (*set(indexes) - {current}, current)]

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for stream in self._streams:
                stack.enter_context(sys.modules["torch"].cuda.stream(stream))
            yield
