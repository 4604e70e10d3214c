import subprocess
import sys
import textwrap
import time
from collections import OrderedDict

import numpy as np
import torch

LOOPBACK = "127.0.0.1:0"
PATIENCE = 30
LARGE = 1 << 20  # too large to be taken before recv is called


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def move(peers, x, into=None):
    sender, receiver = peers
    sent = sender.start_send(x)
    got = receiver.recv(into, timeout=PATIENCE)
    sent.result(PATIENCE)
    return got


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert list(got) == list(want)
        assert_same(list(got.values()), list(want.values()))
        if isinstance(want, OrderedDict):
            assert vars(got) == vars(want)
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, torch.Tensor):
        assert (got.dtype, got.shape, got.requires_grad) == (want.dtype, want.shape, want.requires_grad)
        assert torch.equal(got, want)
    elif isinstance(want, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert np.array_equal(got, want)
    else:
        assert got == want


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def start(program, *arguments):
    """Starts a Python program that has verbena and sys."""
    command = [sys.executable, "-u", "-c", "import sys, verbena\n" + textwrap.dedent(program), *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run(program, *arguments):
    with start(program, *arguments) as child:
        try:
            output, _ = child.communicate(timeout=PATIENCE)
        finally:
            child.kill()
    assert child.returncode == 0
    return output
