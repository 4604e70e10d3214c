"""The GPU path as far as it runs without a GPU: on the lab's stand-in driver, with CUDA_STANDIN=mapped.

PyTorch's CPU build cannot be told of that driver. So a "GPU tensor" here is a CPU tensor on the driver's memory, and its
stream is a list of kernels that run when it is synchronized. The network uses a staged copy, as it would on a GPU.
"""

import contextlib
import ctypes
import threading

import pytest
import torch
from helpers import LARGE, move

import verbena
from verbena import Access, _gpu

ARENA = 16 * LARGE


class Stream(list):
    def synchronize(self):
        while self:
            self.pop(0)()


@pytest.fixture
def gpu(monkeypatch):
    """Returns the GPU's memory as a tensor, and the stream that is current on the test's thread alone."""
    driver, context, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    assert hasattr(driver, "standinLaunch")
    assert not any([
        driver.cuInit(0),
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0),
        driver.cuCtxPushCurrent_v2(context),
        driver.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(ARENA)),
        driver.cuCtxPopCurrent_v2(None),
    ])  # fmt: skip
    current = threading.local()
    current.stream = Stream()

    @contextlib.contextmanager
    def enter(stream):
        current.stream = stream
        yield
        del current.stream

    monkeypatch.setattr(_gpu, "index_of", lambda tensor: 0 if 0 <= tensor.data_ptr() - pointer.value < ARENA else None)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: getattr(current, "stream", Stream()))
    monkeypatch.setattr(torch.cuda, "stream", enter)
    return torch.frombuffer((ctypes.c_char * ARENA).from_address(pointer.value), dtype=torch.int32).zero_(), current.stream


@pytest.mark.parametrize("size", [5, LARGE])
def test_send_and_recv_wait_for_the_callers_stream(peers, gpu, size):
    memory, stream = gpu
    source, target = memory[:size], memory[size : 2 * size]
    stream.append(lambda: source.fill_(1))
    assert move(peers, {"w": source})["w"].eq(1).all()

    stream.append(lambda: target.fill_(9))
    assert move(peers, torch.full((size,), 2, dtype=torch.int32), target) is target
    stream.synchronize()
    assert target.eq(2).all()
    assert move(peers, source, target).eq(1).all() and not memory[2 * size :].any()


def test_regions(peers, gpu):
    (client, server), (memory, stream) = peers, gpu
    source, target = memory[:1000], memory[1000:2000].fill_(3)
    local, shared = client.register(source), server.register(target, Access.REMOTE_READ | Access.REMOTE_WRITE)
    stream.append(lambda: source.fill_(4))
    client.write([(local[:400], shared.remote)])
    assert target.eq(3).all()  # it is staged
    shared.arrived()
    assert target.tolist() == [4] * 100 + [3] * 900

    stream.append(lambda: target.fill_(5))
    shared.leaving()
    client.read([(local, shared.remote)])
    assert source.eq(5).all()


def test_memory_that_is_not_the_gpus_loses_nothing(peers, gpu, monkeypatch):
    want = torch.rand(LARGE)
    peers[0].start_send(want.numpy())
    with monkeypatch.context() as patch, pytest.raises(verbena.Error):
        patch.setattr(_gpu, "index_of", lambda _: 0)
        peers[1].recv(torch.empty(LARGE))
    assert peers[1].recv(torch.empty(LARGE)).equal(want)
