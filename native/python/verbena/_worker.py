"""Threads that make the blocking calls.

Python interrupts only its main thread. So what runs here is never cut short by Ctrl-C, and a caller waits
on a plain lock, which is. A job stops early only through its Cancel.
"""

import queue
import threading
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any

from ._errors import AbortedError
from ._future import Future, T
from ._native import Handle, call

_IDLE_SECONDS = 2.0


class Cancel(Handle):
    """A verbena_cancel that Python's own waits can look at too."""

    def __init__(self) -> None:
        super().__init__()
        self.requested = False
        call("cancel_new", self.out)

    def trigger(self) -> None:
        self.requested = True
        call("cancel_trigger", self)

    def check(self) -> None:
        if self.requested:
            raise AbortedError("the wait was cancelled")


class Job(Future[T]):
    """A function that a Worker runs. wake ends its waits in Python."""

    def __init__(
        self,
        worker: "Worker",
        work: Callable[[Cancel], T],
        wake: Callable[[], None] | None = None,
        put_back: Callable[[T], object] | None = None,
    ) -> None:
        super().__init__(put_back)
        self._cancel = Cancel()  # in a forked child this fails, where the worker would never answer
        self._worker, self._wake = worker, wake
        self._work: Callable[[Cancel], T] | None = work

    def cancel(self) -> None:
        if self._done:
            return
        self._cancel.trigger()
        if self._worker.withdraw(self):
            self._work = None
            self._finish(error=AbortedError("the wait was cancelled"))
        elif self._wake:
            self._wake()

    def _begin(self) -> None:
        self._worker.submit(self)

    def _execute(self) -> None:
        value, error = _attempt(self._work, self._cancel)
        if error:
            traceback.clear_frames(error.__traceback__)  # which hold the program's memory
        self._work = None
        self._finish(value, error)


def _attempt(work: Any, cancel: Cancel) -> tuple[Any, Exception | None]:
    try:
        return work(cancel), None
    except Exception as error:  # noqa: BLE001 - the future raises it
        return None, error


class Worker:
    """Runs jobs in order, on a thread that ends when it has been idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: deque[Job[Any]] = deque()  # the first is running, or about to
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def busy(self) -> bool:
        with self._lock:
            return any(not job.done() for job in self._jobs)

    def submit(self, job: Job[Any]) -> None:
        with self._lock:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="verbena", daemon=True)
                thread.start()
                self._thread = thread
            self._bell.put(None)
            self._jobs.append(job)

    def withdraw(self, job: Job[Any]) -> bool:
        """Reports whether the job will not run. One whose turn has come makes its attempt."""
        with self._lock:
            if job not in self._jobs:
                return True
            if job is next((first for first in self._jobs if not first.done()), None):
                return False
            if job is not self._jobs[0]:
                self._jobs.remove(job)
            return True

    def _serve(self) -> None:
        with self._lock:
            if self._thread is not threading.current_thread():  # Ctrl-C cut its start short
                return
        while self._step():
            pass

    def _step(self) -> bool:
        try:
            self._bell.get(timeout=_IDLE_SECONDS)
            idle = False
        except queue.Empty:
            idle = True
        with self._lock:
            if not self._jobs:
                if idle:
                    self._thread = None
                return not idle
            job = self._jobs[0]
        job._execute()
        with self._lock:
            self._jobs.popleft()
        return True
