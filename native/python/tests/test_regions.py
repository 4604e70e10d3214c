"""Registering, reading, writing, notices, and the ways to connect."""

import gc
import secrets
import weakref

import numpy as np
import pytest
import torch
from helpers import LARGE, LOOPBACK, PATIENCE, assert_same, move, noise, until

import verbena
from verbena import Access, Remote


def test_write_and_read(peers):
    client, server = peers
    table = torch.zeros(LARGE, dtype=torch.uint8)
    shared = server.register(table, Access.REMOTE_READ | Access.REMOTE_WRITE)
    server.notify(bytes(shared.remote))
    remote, local = Remote.from_bytes(client.next_notice()), client.register(noise(LARGE).tobytes())

    pages = range(0, LARGE, 4096)
    client.write([(local[at : at + 4096], remote[LARGE - at - 4096 :]) for at in pages], b"written")
    assert server.next_notice() == b"written"
    assert_same(table.numpy().reshape(-1, 4096)[::-1].ravel(), noise(LARGE))

    back = bytearray(10)
    with client.register(back) as region:
        transfer = client.start_read([(region, remote[-4096:][5:15])])
        transfer.result(PATIENCE)
    assert (back, transfer.progress()) == (noise(LARGE)[5:15].tobytes(), (10, 10))
    back.clear()  # fails if the closed region still holds it
    (link,) = client.links()
    assert (link.bytes_written, link.bytes_read, link.provider, link.remote_address) == (LARGE, 10, "soft", client.address)
    assert link.conns > 0 and not link.encrypted and not link.error


def test_misuse(peers):
    client, server = peers
    local, shared = client.register(b"12345678"), server.register(bytearray(8), Access.REMOTE_READ)
    remote = shared.remote
    for call, kind, words in [
        (lambda: client.register(b"x", Access.REMOTE_WRITE), ValueError, "read-only"),
        (lambda: client.register(np.zeros(8)[::2]), ValueError, "not contiguous"),
        (lambda: client.register(np.array([None])), TypeError, "Python objects"),
        (lambda: client.register(b""), ValueError, "empty"),
        (lambda: local[4:9], ValueError, "outside 8 bytes"),
        (lambda: remote[::2], TypeError, "sliced by bytes"),
        (lambda: Remote.from_bytes(b"short"), ValueError, "32 bytes"),
        (lambda: client.write([local, remote]), TypeError, "pairs"),
        (lambda: client.write([(local, remote[1:])]), ValueError, "outside the peer's memory"),
        (lambda: client.write([(local, remote)]), verbena.AccessError, "RemoteWrite"),
        (lambda: client.read([(local, remote)]), ValueError, "ReadOnly"),
        (lambda: client.write([(local, local.remote)]), verbena.RestartedError, "restarted"),
        (lambda: client.notify(b""), ValueError, "empty"),
        (lambda: client.notify(bytes(4097)), verbena.TooLargeError, "4096"),
        (lambda: client.notify(b"\0VPYOBJ" * 3), ValueError, "belong to send"),
        (lambda: client.next_notice(timeout=0.01), TimeoutError, "timed out"),
        (lambda: verbena.listen(client.address), verbena.AddrInUseError, "in use"),
        (lambda: verbena.connect(("127.0.0.1", 7174)), TypeError, "want a str"),
        (lambda: verbena.connect([verbena.Route(client.address, "x")]), ValueError, "IP address"),
        (lambda: verbena.listen(LOOPBACK, key=b"password"), ValueError, "32 random bytes"),
        (lambda: verbena.listen(LOOPBACK, wire="string"), ValueError, "string"),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert move(peers, b"on") == b"on"


def test_a_transfer_keeps_its_memory(peers):
    """A transfer is not done until its notice has arrived, and the receiver holds only so many."""
    client, server = peers
    shared, x = server.register(bytearray(LARGE), Access.REMOTE_WRITE), noise(LARGE)
    for i in range(1400):
        client.start_write([], b"%d" % i)
    region, alive = client.register(x), weakref.ref(x)
    transfer = client.start_write([(region, shared.remote)], b"last")
    with pytest.raises(verbena.BusyError):
        region.close()
    with pytest.raises(TimeoutError):
        client.notify(b"never", timeout=0.05)
    assert not transfer.done()
    del x, region, transfer
    gc.collect()
    assert alive() is not None
    assert [server.next_notice() for _ in range(1401)] == [*(b"%d" % i for i in range(1400)), b"last"]
    until(lambda: alive() is None)


def test_unread_notices_do_not_hide_the_end(peers):
    client, server = peers
    for _ in range(1100):
        last = client.start_write([], b"x")
    last.result(PATIENCE)
    client.close()
    with pytest.raises(EOFError):
        server.recv(timeout=PATIENCE)
    assert [server.next_notice() for _ in range(1100)] == [b"x"] * 1100


def test_routes():
    with verbena.listen(":0") as listener:
        port = listener.address.rpartition(":")[2]
        with verbena.connect([f"127.0.0.1:{port}", verbena.Route(f"127.0.0.2:{port}", "127.0.0.3")]) as client:
            server = listener.accept()
            assert_same(move((server, client), noise(LARGE)), noise(LARGE))
            until(lambda: all(link.conns for link in client.links()))
            assert [link.remote_address for link in client.links()] == [f"127.0.0.1:{port}", f"127.0.0.2:{port}"]
            assert client.links()[1].local_address.startswith("127.0.0.3:")
        verbena.connect(listener.address).close()


def test_key(connect, tmp_path):
    peers = connect(key=secrets.token_bytes(32))
    assert_same(move(peers, noise(LARGE)), noise(LARGE))
    assert peers[0].links()[0].encrypted
    with verbena.listen(LOOPBACK, key=secrets.token_bytes(32)) as listener, pytest.raises(verbena.AuthError):
        verbena.connect(listener.address, key=secrets.token_bytes(32))
    with pytest.raises(verbena.Error, match="key_file.*missing"):
        verbena.Engine(key_file=tmp_path / "missing")


def test_options_reach_the_library():
    with verbena.listen(LOOPBACK) as listener:
        with verbena.connect(listener.address, local_address="127.0.0.2") as peer:
            assert peer.links()[0].local_address.startswith("127.0.0.2:")
        for option, value, words in (
            ("local_address", "eth0", "IP address"),
            ("mtu", 1500, "MTU 1500"),
            ("mtu", 1 << 32, "out of range"),
            ("traffic_class", 256, "0 to 255"),
            ("partition_key", 0x8000, "no partition"),
            ("service_level", 16, "0 to 15"),
        ):
            with pytest.raises(verbena.InvalidError, match=words):
                verbena.connect(listener.address, **{option: value})
