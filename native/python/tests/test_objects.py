"""What send and recv keep."""

import mmap
import random
import tracemalloc
from collections import OrderedDict

import numpy as np
import pytest
import torch
from helpers import LARGE, PATIENCE, assert_same, move, noise

import verbena

GRID = np.arange(60 * 70 * 80, dtype=np.float32).reshape(60, 70, 80)
RECORD = np.dtype([("id", "u1"), ("at", ">f8", (2,)), ("name", "U3")], align=True)
OBJECTS = {
    "empty bytes": b"",
    "one byte": b"x",
    "large bytes": noise(LARGE + 1).tobytes(),
    "bytearray": bytearray(noise(LARGE)),
    "plain values": [None, True, False, 0, -1, 128, -(1 << 200), 1.5, float("inf"), "", "näive \udc80", (), {}, [[]]],
    "array": GRID,
    "fortran": np.asfortranarray(GRID),
    "permuted": GRID.transpose(1, 2, 0),
    "strided": GRID[::2, ::-1, 3:],
    "broadcast": np.broadcast_to(np.arange(3), (40000, 3)),
    "0-d": np.array(7, np.int16),
    "empty": np.empty((3, 0, 2), np.complex64),
    "big-endian": np.arange(50000, dtype=">u4"),
    "dates": np.array(["2020-02-29"], "M8[D]"),
    "records": np.array([(1, (2, 3), "abc")] * 4, RECORD)[::2],
    "scalars": [np.float64(2.5), np.bool_(True), np.str_("text"), np.int8(-3)],
    "tensor": torch.from_numpy(GRID),
    "bfloat16": torch.from_numpy(GRID).bfloat16(),
    "small tensors": [torch.tensor(3), torch.empty(0, 4), torch.tensor([True, False]), torch.ones(2, dtype=torch.half)],
    "channels last": torch.rand(8, 3, 64, 64).to(memory_format=torch.channels_last),
    "tensor views": [torch.from_numpy(GRID)[5:, ::3], torch.from_numpy(GRID)[7], torch.ones(1).expand(5)],
    "lazy conjugate": [torch.tensor([1 + 2j]).conj(), torch.tensor([1 + 2j]).conj().imag],
    "gradients": [torch.nn.Parameter(torch.rand(3, 2).T), torch.rand(2, requires_grad=True)],
    "nested": {"b": {2: GRID, -1: (b"x", [GRID[0]])}, "a": OrderedDict(z=1, y=GRID)},
}


@pytest.mark.parametrize("name", OBJECTS)
def test_round_trip(peers, name):
    assert_same(move(peers, OBJECTS[name]), OBJECTS[name])


def test_every_size_around_the_ways_of_sending(peers):
    for size in [*range(4040, 4060), *range((64 << 10) - 14, (64 << 10) + 2)]:
        assert_same(move(peers, noise(size).tobytes()), noise(size).tobytes())


def test_layout_is_kept(peers):
    assert move(peers, OBJECTS["permuted"]).strides == OBJECTS["permuted"].strides
    assert move(peers, OBJECTS["channels last"]).is_contiguous(memory_format=torch.channels_last)


def test_other_buffers_arrive_as_bytes(peers, tmp_path):
    (tmp_path / "file").write_bytes(noise(LARGE))
    with open(tmp_path / "file", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        assert_same(move(peers, mapped), noise(LARGE).tobytes())
    assert_same(move(peers, np.memmap(tmp_path / "file", mode="r")), noise(LARGE))
    assert_same(move(peers, memoryview(b"abcdef")[::2]), b"ace")


def test_checkpoint(peers):
    def train():
        model = torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.BatchNorm1d(200))
        optimizer = torch.optim.Adam(model.parameters())
        model(torch.rand(4, 200)).square().sum().backward()
        optimizer.step()
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": random.random()}

    want, into = train(), train()
    assert_same(move(peers, want), want)
    weight = into["model"]["0.weight"]
    assert move(peers, want, into) is into
    assert into["model"]["0.weight"] is weight
    assert_same(into, want)


def test_thousands_of_tensors(peers):
    sizes = random.Random(1).choices([0, 3, 15000, 17000], k=3000)  # more small ones than are packed
    state = {f"layer.{i}": torch.full((size,), float(i)) for i, size in enumerate(sizes)}
    assert_same(move(peers, state), state)


@pytest.mark.parametrize("make", [np.ones, lambda n: np.ones((2, n // 2)).T, lambda n: bytes(8 * n)])
def test_contiguous_data_is_not_copied(peers, make):
    x = make(4 * LARGE)
    tracemalloc.start()
    try:
        got = move(peers, x)
        assert 32 * LARGE <= tracemalloc.get_traced_memory()[1] < 33 * LARGE
    finally:
        tracemalloc.stop()
    assert_same(got, x)


@pytest.mark.parametrize("size", [6, LARGE])
def test_into(peers, size):
    x = noise(2 * size).reshape(2, size)
    with torch.inference_mode():
        inferred = torch.zeros(size, 2, dtype=torch.uint8).T
    for into in np.zeros_like(x), np.zeros((size, 4), np.uint8).T[::2], torch.zeros(2, size, dtype=torch.uint8), inferred:
        assert move(peers, x, into) is into
        assert np.array_equal(into, x)
    for room in np.zeros(3 * size, np.uint8), bytearray(3 * size):
        assert_same(move(peers, x, room), x)
        assert bytes(room) == x.tobytes() + bytes(size)
    room = bytearray(3 * size)
    assert move(peers, x.tobytes(), room) == x.tobytes() == room[: 2 * size]
    assert move(peers, bytes(3 * size), room) is room
    room.clear()  # fails if anything still holds it


def read_only():
    array = np.zeros(LARGE, np.uint8)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("size", [8, LARGE])
def test_a_destination_that_does_not_fit_loses_nothing(peers, size):
    sender, receiver = peers
    x = {"a": noise(size), "step": 3}
    sent, untouched = sender.start_send(x), np.zeros(size, np.uint8)
    for into, kind, words in [
        (bytes(size), ValueError, "read-only bytes"),
        ({"a": read_only(), "step": 0}, ValueError, r"into\['a'\] is a read-only"),
        ({"a": untouched[1:], "step": 0}, ValueError, "too small"),
        ({"a": bytearray(1), "step": 0}, ValueError, "too small"),
        ({"a": untouched.view(np.int8), "step": 0}, ValueError, "dtype int8"),
        ({"a": untouched.reshape(2, -1), "step": 0}, ValueError, "has the shape"),
        ({"a": untouched}, ValueError, "lacks the key 'step'"),
        ({"a": untouched, "step": 0, "b": None}, ValueError, "has the key 'b'"),
        ({"a": untouched, "step": untouched}, ValueError, "sent a int"),
        (untouched, ValueError, "sent a dict"),
        ({"a": np.empty(size, object), "step": 0}, TypeError, "Python objects"),
        ("text", TypeError, "cannot receive into"),
    ]:
        with pytest.raises(kind, match=words):
            receiver.recv(into, timeout=PATIENCE)
    assert not untouched.any()
    assert_same(receiver.recv(timeout=PATIENCE), x)
    sent.result(PATIENCE)


def test_what_cannot_be_sent(peers):
    loop = []
    loop.append(loop)
    for x, kind, words in [
        ({"a": [np.array([{}])]}, TypeError, r"x\['a'\]\[0\]: an array of dtype object"),
        (np.zeros(1, [("a", object)]), TypeError, "Python objects"),
        (np.ma.array([1], mask=[True]), TypeError, "MaskedArray"),
        (torch.eye(2).to_sparse(), TypeError, "sparse"),
        (torch.empty(2, device="meta"), TypeError, "device meta"),
        ({1, 2}, TypeError, "it is a set"),
        ({(1, 2): 3}, TypeError, "a key must be"),
        (loop, verbena.TooLargeError, "contains itself"),
        ([[0] * 1000] * 1000, verbena.TooLargeError, "more than 1000000 values"),
        ("x" * (17 << 20), verbena.TooLargeError, "send long text as bytes"),
    ]:
        with pytest.raises(kind, match=words):
            peers[0].send(x)
    assert move(peers, b"on") == b"on"


def test_the_deepest_object(peers):
    x = OrderedDict()
    for _ in range(64):
        x = [x]
    assert_same(move(peers, x), x)


@pytest.mark.parametrize("left", [0, 36])
def test_a_tensor_without_its_storage(peers, left):
    tensor = torch.ones(10)
    tensor.untyped_storage().resize_(left)
    for call in peers[0].start_send, peers[0].start_recv, peers[0].register:
        with pytest.raises(TypeError, match="storage has been freed"):
            call(tensor)


def test_a_buffer_of_objects(peers):
    view = memoryview(np.array([None] * 4))
    for call, buffer in (peers[0].send, view), (peers[0].send, view[::2]), (peers[0].start_recv, view), (peers[0].register, view):
        with pytest.raises(TypeError, match="pointers to Python objects"):
            call(buffer)
    assert move(peers, memoryview(np.zeros(1, [("One", "u1")]))) == b"\0"


def test_destinations_with_odd_strides(peers):
    sender, receiver = peers
    sender.send(b"abc")
    with pytest.raises(verbena.InvalidError, match="share memory"):
        receiver.recv(torch.zeros(1, dtype=torch.uint8).expand(3))
    with pytest.raises(verbena.InvalidError, match="plain bytes"):
        receiver.recv(np.zeros((4, 4), np.uint8, order="F"))
    assert receiver.recv() == b"abc"


@pytest.mark.parametrize("size", [3, 100_000])
def test_autograd_notices_that_recv_changed_a_tensor(peers, size):
    weights = torch.ones(size, requires_grad=True)
    loss = (weights * weights).sum()
    move(peers, torch.zeros(size), weights)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
