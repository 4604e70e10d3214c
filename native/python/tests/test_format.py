"""Version 1 of the format, spelled out, and headers that are wrong. The raw end is libverbena alone."""

import ctypes
import random
import struct
import tracemalloc
from collections import OrderedDict

import numpy as np
import pytest
import torch
from helpers import LOOPBACK, PATIENCE, assert_same

import verbena
from verbena import _header, _native, _span

TAKEN, REFUSED, TOO_LARGE = 3, 4, 5
SAMPLE = {"w": np.array([[1, 2]], "<u2"), 7: (None, True, -2, 0.5, [b"hi"]), "o": OrderedDict(t=torch.tensor(1.0).bfloat16())}
SAMPLE_HEADER = bytes.fromhex(
    "64 00000003"
    "73 00000001 77  6d 02 00 0000000000000004 00000008 73 00000003 3c7532 02 0000000000000001 0000000000000002 00 01"
    "69 00000001 07  74 00000005 4e 54 69 00000001 fe 66 3fe0000000000000 6c 00000001 6d 00 00 0000000000000002"
    "73 00000001 6f  6f 00000001 73 00000001 74 6d 04 00 0000000000000002 0000000d 73 00000008 62666c6f61743136 00 4e"
)
SAMPLE_DATA = bytes.fromhex("01000200 6869 803f")


def offer(header, data=b"", total=None, version=1):
    sizes = struct.pack(">IIQ", len(header), len(data), len(data) if total is None else total)
    return b"\0VPYOBJ" + struct.pack(">BBQ", version, 1, 1) + sizes + header + data


def array(dtype, shape, size, kind=2, flags=0):
    description = b"s" + struct.pack(">I", len(dtype)) + dtype
    axes = struct.pack(f">B{len(shape)}Q", len(shape), *shape) + bytes(range(len(shape)))
    return struct.pack(">cBBQI", b"m", kind, flags, size, len(description)) + description + axes


def remote(size):
    return struct.pack(">4Q", 1, 1, 0, size)


class RawEnd:
    def __init__(self, address):
        self.engine, self.peer = verbena.Engine(), _native.Handle()
        _native.call("bulk_dial", self.engine._handle, address.encode(), -1, 0, self.peer.out)

    def say(self, notice):
        _native.call("bulk_notify", self.peer, notice, len(notice), -1, 0)

    def hear(self):
        notice = _native.Notice()
        _native.call("bulk_next_notice", self.peer, PATIENCE * 10**6, 0, ctypes.byref(notice))
        return bytes(notice.bytes[: notice.size])


@pytest.fixture
def ends():
    with verbena.Engine() as engine:
        listener = engine.listen(LOOPBACK)
        raw = RawEnd(listener.address)
        with raw.engine:
            yield raw, listener.accept()


def test_version_1(ends):
    raw, peer = ends
    taken = b"\0VPYOBJ" + bytes.fromhex("01 03 0000000000000001")
    raw.say(offer(SAMPLE_HEADER, SAMPLE_DATA))
    assert_same(peer.recv(), SAMPLE)
    assert raw.hear() == taken
    sent = peer.start_send(SAMPLE)
    assert raw.hear() == offer(SAMPLE_HEADER, SAMPLE_DATA)
    raw.say(taken)
    sent.result(PATIENCE)


HUGE = 1 << 50
WRONG = {
    "huge": (offer(array(b"|u1", [HUGE], HUGE, flags=1) + remote(HUGE), total=HUGE), TOO_LARGE, "max_bytes"),
    "huge in secret": (offer(array(b"|u1", [HUGE], HUGE, flags=1) + remote(HUGE)), REFUSED, "do not add up"),
    "huge header": (offer(b"")[:17] + struct.pack(">IIQ", 1 << 31, 0, 0) + remote(1 << 31), TOO_LARGE, "header"),
    "huge list": (offer(b"l\xff\xff\xff\xffN"), REFUSED, "ends early"),
    "deep": (offer(b"l\0\0\0\1" * 65 + b"N"), TOO_LARGE, "nested"),
    "objects": (offer(array(b"|O", [1], 8), bytes(8)), REFUSED, "holds objects"),
    "no dtype": (offer(array(b"\x1b[2J", [1], 1), b"x"), REFUSED, "cannot be received"),
    "no torch dtype": (offer(array(b"hub", [1], 1, kind=4), b"x"), REFUSED, "no such plain dtype"),
    "quantized": (offer(array(b"qint8", [1], 1, kind=4), b"x"), REFUSED, "no such plain dtype"),
    "shape": (offer(array(b"<f4", [1000], 4), bytes(4)), REFUSED, "shape does not give"),
    "hidden shape": (offer(array(b"<f4", [0, HUGE, HUGE], 0)), REFUSED, "shape does not give"),
    "short data": (offer(array(b"<f4", [2], 8), bytes(4)), REFUSED, "data is missing"),
    "short remote": (offer(array(b"|u1", [8], 8, flags=1) + remote(4), total=8), REFUSED, "differ in size"),
    "stale remote": (offer(array(b"|u1", [8], 8, flags=1) + remote(8), total=8), REFUSED, "restarted"),
    "gradient of bytes": (offer(b"m\0\4" + struct.pack(">Q", 1), b"x"), REFUSED, "no gradient"),
    "version": (offer(b"N", version=2), REFUSED, "version 2"),
    "cut short": (offer(b"N")[:20], REFUSED, "too short"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_offer_is_refused_and_the_peer_goes_on(ends, name):
    raw, peer = ends
    notice, answer, words = WRONG[name]
    tracemalloc.start()
    try:
        raw.say(notice)
        with pytest.raises(verbena.Error, match=words) as raised:
            peer.recv(timeout=PATIENCE)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    assert str(raised.value).isprintable()
    assert raw.hear()[8] == answer
    raw.say(offer(b"T"))
    assert peer.recv(timeout=PATIENCE) is True


def test_too_many_values():
    with pytest.raises(verbena.TooLargeError, match="values"):
        _header.decode(b"l" + struct.pack(">I", 10**6) + b"N" * 10**6, _span.of_buffer(b""))


def test_damaged_headers_give_only_our_errors():
    rng, refused = random.Random(1), 0
    for _ in range(5000):
        header = bytearray(SAMPLE_HEADER)
        for _ in range(rng.randint(1, 3)):
            header[rng.randrange(len(header))] = rng.choice([rng.randrange(256), *b"NTifsltdom\0\1\2"])
        try:
            _header.decode(bytes(header), _span.of_buffer(SAMPLE_DATA))
        except verbena.Error:
            refused += 1
    assert 0 < refused < 5000
