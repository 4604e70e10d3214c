"""The result of work that goes on in the background."""

import contextlib
import os
import threading
import traceback
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Generic, Self, TypeVar

from ._errors import AbortedError
from ._native import forked

T = TypeVar("T")


class Future(Coroutine[Any, Any, T], Generic[T]):
    """Work that has started. Call result, await it, or make an asyncio task of it.

    Its memory is the program's again once it is done. So, unlike the standard library's futures, it
    is done only when the work has really stopped, and cancelling a task that awaits it waits for that.
    """

    def __init__(self, put_back: Callable[[T], object] | None = None) -> None:
        # Plain locks only: a KeyboardInterrupt can leave a threading.Condition locked for good.
        self._lock = threading.Lock()
        self._done = False
        self._process = os.getpid()
        self._value: T
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[Any], object]] = []
        self._put_back = put_back  # takes a result that came too late for its caller
        self._steps: Generator[Any, Any, T] | None = None

    def done(self) -> bool:
        """Reports whether the work has succeeded, failed or been stopped."""
        return self._done

    def cancel(self) -> None:
        """Asks the work to stop, and does not wait. Unless it finishes first, its result is AbortedError."""
        raise NotImplementedError

    def result(self, timeout: float | None = None) -> T:
        """Waits, and returns the result or raises the failure. After TimeoutError or Ctrl-C the work goes on."""
        if not self._wait(timeout):
            raise TimeoutError(f"not done after {timeout} s")
        if self._error is not None:
            raise self._error
        self._put_back = None
        return self._value

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Calls back when it is done: at once, or else on one of Verbena's threads, which it must not block."""
        if self._process != os.getpid():  # no thread here would finish it
            raise forked()
        with self._lock:
            if not self._done:
                self._callbacks.append(callback)
                return
        callback(self)

    def _begin(self) -> None:
        raise NotImplementedError

    def _finish(self, value: Any = None, error: BaseException | None = None) -> None:
        with self._lock:
            if self._done:
                return
            self._value, self._error, self._done = value, error, True
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            try:
                callback(self)
            except Exception:  # noqa: BLE001 - other futures need this thread
                traceback.print_exc()

    def _wait(self, timeout: float | None) -> bool:
        gate = threading.Lock()
        gate.acquire()

        def release(_: object) -> None:
            gate.release()

        self.add_done_callback(release)
        if not gate.acquire(timeout=-1 if timeout is None else min(max(timeout, 0), threading.TIMEOUT_MAX)):
            with self._lock, contextlib.suppress(ValueError):
                self._callbacks.remove(release)
        return self._done

    def _start(self) -> Self:
        try:
            self._begin()
        except BaseException:
            self._abandon()
            raise
        return self

    def _run(self, timeout: float | None) -> T:
        """Is the blocking form of a call. However it ends, the work has stopped."""
        try:
            self._begin()
            if not self._wait(timeout):
                self.cancel()
                self._wait(None)
                if isinstance(self._error, AbortedError):
                    self._error = TimeoutError(f"timed out after {timeout} s")
            return self.result()
        except BaseException:
            self._abandon()
            self._error = None  # its traceback leads here, and the cycle would keep the caller's memory
            raise

    def _abandon(self) -> None:
        try:
            self.cancel()
            self._wait(None)
        finally:
            self.add_done_callback(Future._return_result)

    def _return_result(self) -> None:
        put_back, self._put_back = self._put_back, None
        if put_back and self._error is None:
            self._error = AbortedError("the wait was cancelled")
            put_back(self._value)

    def __await__(self) -> Generator[Any, Any, T]:
        import asyncio  # slow to import, and loaded by whoever awaits

        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(done.set)

        self.add_done_callback(wake)
        try:
            yield from done.wait().__await__()
        except asyncio.CancelledError:
            try:
                self.cancel()
                yield from done.wait().__await__()
            finally:
                self.add_done_callback(Future._return_result)
            raise
        return self.result()

    # As a coroutine it also hears of a task that is cancelled before its first step.

    def send(self, value: Any, /) -> Any:
        """Is for asyncio."""
        self._steps = self._steps or self.__await__()
        return self._steps.send(value)

    def throw(self, *exception: Any) -> Any:
        """Is for asyncio."""
        if self._steps is None:
            self._abandon()
            self._steps = self.__await__()
        return self._steps.throw(*exception)

    def close(self) -> None:
        """Cancels the work, and waits until it has stopped."""
        self._abandon()
