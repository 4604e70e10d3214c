"""Who waits for whom, and what is left after a wait has been given up."""

import asyncio
import gc
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import LARGE, LOOPBACK, PATIENCE, assert_same, move, noise, until

import verbena


def test_small_objects_need_no_recv_and_outlast_the_sender(peers):
    sender, receiver = peers
    for i in range(300):
        sender.send(noise(100 * i, i), timeout=PATIENCE)
    sender.close()
    for i in range(300):
        assert_same(receiver.recv(timeout=0), noise(100 * i, i))
    with pytest.raises(EOFError):
        receiver.recv()
    with pytest.raises(verbena.ClosedError):
        sender.send(b"")


def test_a_receiver_holds_only_so_much(peers):
    sender, receiver = peers
    block = bytes(60000)
    sends = [sender.start_send([i, block]) for i in range(600)]
    sends[500].result(PATIENCE)
    with pytest.raises(TimeoutError):
        sends[-1].result(0.2)
    assert [receiver.recv(timeout=PATIENCE)[0] for _ in sends] == list(range(600))


@pytest.mark.parametrize("sizes", [[LARGE] * 3, [40 * LARGE]])
def test_both_ends_send_first(peers, sizes):
    def swap(peer, seed):
        for size in sizes:
            peer.send(noise(size, seed), timeout=PATIENCE)
        return [peer.recv(np.empty(size, np.uint8), timeout=PATIENCE) for size in sizes]

    with ThreadPoolExecutor() as pool:
        assert_same(list(pool.map(swap, peers, [0, 1])), [[noise(size, seed) for size in sizes] for seed in (1, 0)])


@pytest.mark.parametrize("size", [2000, LARGE])
def test_a_refusal_reaches_both_ends(connect, size):
    sender, receiver = peers = connect(max_bytes=1000)
    sent = sender.start_send(bytes(size))
    with pytest.raises(verbena.TooLargeError, match=f"needs {size} bytes .* max_bytes is 1000"):
        receiver.recv()
    with pytest.raises(verbena.TooLargeError, match="the peer refused .* max_bytes is 1000"):
        sent.result(PATIENCE)
    assert move(peers, bytes(1000)) == bytes(1000)
    assert move(peers, bytes(LARGE), bytearray(LARGE)) == bytes(LARGE)


def test_a_send_that_timed_out_never_arrives(peers):
    with pytest.raises(TimeoutError):
        peers[0].send(bytes(LARGE), timeout=0.02)
    assert move(peers, b"next") == b"next"


def test_timeouts_at_any_moment_lose_and_repeat_nothing(peers, monkeypatch):
    monkeypatch.setattr("verbena._sender.WITHDRAW_SECONDS", PATIENCE)  # for a busy machine
    sender, receiver = peers

    def persist(call, rng, *arguments):
        for attempt in range(1000):
            try:
                return call(*arguments, timeout=rng.uniform(0, 0.002) * 1.5**attempt)
            except TimeoutError:
                pass

    def send_all():
        rng = random.Random(1)
        for x in objects:
            persist(sender.send, rng, x)

    objects = [noise(size, i) for i, size in enumerate([10, 30000, LARGE, 8 * LARGE] * 8)]
    with ThreadPoolExecutor() as pool:
        sending, rng = pool.submit(send_all), random.Random(2)
        assert_same([persist(receiver.recv, rng) for _ in objects], objects)
        sending.result()
    assert move(peers, b"end") == b"end"


def test_closing_ends_the_waits_at_both_ends(peers):
    sender, receiver = peers
    sent, noticed = sender.start_send(bytes(LARGE)), receiver.start_next_notice()
    receiver.close()
    with pytest.raises(verbena.PeerClosedError):
        sent.result(PATIENCE)
    with pytest.raises(verbena.ClosedError):
        noticed.result(PATIENCE)


def test_memory_lives_until_it_has_been_sent(peers):
    x = noise(LARGE)
    alive = weakref.ref(x)
    peers[0].start_send(x)
    del x
    gc.collect()
    assert alive() is not None
    assert_same(peers[1].recv(), noise(LARGE))
    until(lambda: alive() is None)


def test_a_dropped_peer_finishes_and_then_closes():
    before = set(threading.enumerate())
    with verbena.listen(LOOPBACK) as listener:
        verbena.connect(listener.address).start_send(noise(LARGE))
        gc.collect()
        peer = listener.accept()
    assert_same(peer.recv(), noise(LARGE))
    with pytest.raises(EOFError):
        peer.recv(timeout=PATIENCE)
    until(lambda: not any(thread.name == "verbena notices" for thread in set(threading.enumerate()) - before))


def test_asyncio():
    async def main():
        with verbena.Engine() as engine, verbena.listen(LOOPBACK) as listener:
            first, second = await asyncio.gather(engine.start_connect(listener.address), listener.start_accept())
            receiving = asyncio.create_task(second.start_recv())
            await first.start_send(noise(LARGE))
            assert_same(await receiving, noise(LARGE))
            await first.start_write([], b"notice")
            assert await second.start_next_notice() == b"notice"

    asyncio.run(main())


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("too_late", [False, True])
def test_a_cancelled_task_loses_nothing(peers, steps, too_late):
    sender, receiver = peers
    into = np.zeros(LARGE, np.uint8)

    async def main():
        future = receiver.start_recv(into)
        task = asyncio.create_task(future)
        for _ in range(steps):
            await asyncio.sleep(0)
        if too_late:
            sender.send(noise(LARGE))
            until(future.done)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert future.done()

    asyncio.run(main())
    into[:] = 0
    if not too_late:
        sender.start_send(noise(LARGE))
    assert_same(receiver.recv(timeout=PATIENCE), noise(LARGE))
    assert not into.any()


def test_a_cancelled_future_gives_up_its_turn(peers):
    sender, receiver = peers
    first, second, third = (receiver.start_recv() for _ in range(3))
    second.cancel()
    with pytest.raises(verbena.AbortedError):
        second.result(PATIENCE)
    sender.send(1)
    sender.send(2)
    assert (first.result(PATIENCE), third.result(PATIENCE)) == (1, 2)
