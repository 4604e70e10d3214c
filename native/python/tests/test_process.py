"""Signals, forks, exits and deaths."""

import pickle
import signal

import pytest
from helpers import LARGE, LOOPBACK, PATIENCE, move, run, start

import verbena


def test_ctrl_c_interrupts_every_wait():
    program = """
        import signal, threading
        listener = verbena.listen("127.0.0.1:0")
        first, second = verbena.connect(listener.address), listener.accept()
        for wait in listener.accept, second.recv, second.next_notice, lambda: first.send(bytes(1 << 20)):
            try:
                # The timer needs the GIL, and so shows that the wait has released it.
                threading.Timer(0.05, print, ["waiting"]).start()
                wait()
            except KeyboardInterrupt:
                pass
        first.send("after")
        print(second.recv())
    """
    with start(program) as child:
        for _ in range(4):
            assert child.stdout.readline() == "waiting\n"
            child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE)[0] == "after\n"


def test_interrupts_at_any_moment_leave_the_peer_in_order():
    run("""
        import random, signal, threading
        listener = verbena.listen("127.0.0.1:0")
        sender, receiver = verbena.connect(listener.address), listener.accept()
        def make(i):
            return [i, bytes([i % 256]) * (9 if i % 2 else 200_000)]
        def send_all():
            for i in range(300):
                sender.send(make(i))
            sender.close()
        threading.Thread(target=send_all).start()

        def interrupt(_, frame):
            while frame and frame.f_code.co_name != "recv":
                frame = frame.f_back
            if frame:
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = lambda _: None  # an interrupt in a finalizer
        rng, last, interrupts = random.Random(1), -1, 0
        while True:
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, 4e-4))
                got = receiver.recv()
            except KeyboardInterrupt:
                interrupts += 1
                continue
            except EOFError:
                break
            # Python can also interrupt a call that has its result, so an object may be missing.
            assert got[0] > last and got == make(got[0])
            last = got[0]
        assert interrupts and last > 290
    """)


def test_fork():
    output = run("""
        import multiprocessing
        fork = multiprocessing.get_context("fork")

        def early(pipe):
            verbena.connect(pipe.recv()).send("from a child")

        def late():
            for call in verbena.Engine, listener.accept, peer.recv, lambda: peer.send(1), lambda: peer.notify(b"x"):
                try:
                    call()
                except verbena.ForkedError as error:
                    print(error)
            peer.close()

        ours, theirs = fork.Pipe()
        fork.Process(target=early, args=(theirs,)).start()
        listener = verbena.listen("127.0.0.1:0")
        ours.send(listener.address)
        peer = listener.accept()
        child = fork.Process(target=late)
        child.start()
        child.join()
        print(child.exitcode, peer.recv())
    """)
    assert output.count('get_context("spawn")') == 5
    assert output.endswith("0 from a child\n")


def test_a_peer_cannot_go_to_another_process(peers):
    with pytest.raises(TypeError, match="give the other one an address"):
        pickle.dumps(peers[0])


def test_exit_with_work_in_flight_tells_the_peer():
    with verbena.listen(LOOPBACK) as listener:
        program = """
            peer = verbena.connect(sys.argv[1])
            peer.send(b"bytes need neither")
            assert "numpy" not in sys.modules and "torch" not in sys.modules
            futures = peer.start_recv(), peer.start_next_notice(), peer.start_send(bytes(1 << 20))
        """
        with start(program, listener.address) as child:
            peer = listener.accept(timeout=PATIENCE)
            assert child.wait(PATIENCE) == 0
        assert peer.recv() == b"bytes need neither"
        with pytest.raises(verbena.PeerClosedError):
            peer.recv(timeout=PATIENCE)


def test_a_killed_peer():
    program = """
        listener = verbena.listen("127.0.0.1:0")
        print(listener.address)
        peer = listener.accept()
        input()
    """
    with start(program) as child:
        peer = verbena.connect(child.stdout.readline().strip(), peer_timeout=2)
        sent = peer.start_send(bytes(LARGE))
        child.kill()
    with pytest.raises(verbena.PeerLostError):
        sent.result(PATIENCE)
    with pytest.raises(ConnectionError):
        move((peer, peer), b"")


def test_a_forked_child_does_not_wait_for_its_parents_future():
    program = """
        import os, signal
        accepted = verbena.listen("127.0.0.1:0").start_accept()
        if os.fork() == 0:
            signal.alarm(20)
            try:
                accepted.result()
            except verbena.ForkedError as error:
                print(error)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run(program)
