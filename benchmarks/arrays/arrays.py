"""Moves an array of 2 GiB from one process to another, and prints figures as JSON. main.go is the same in Go.

usage: arrays.py verbena|gloo|memory|idle receive|send ADDRESS

verbena and gloo time a second transfer into the same array, until the receiver has answered. memory gives how far
the larger end's resident memory grows with a plain recv, and idle how far with only the array.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SIZE = 2 << 30
BLOCK = 1 << 20


def resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def make_array() -> Any:
    """Each block is filled with its number, so that a block in the wrong place shows."""
    array = np.empty((SIZE // BLOCK, BLOCK // 8), np.int64)
    array[:] = np.arange(1, len(array) + 1)[:, None]
    return array


def check(array: Any) -> None:
    if array.nbytes != SIZE or not (array[:, ::511] == np.arange(1, len(array) + 1)[:, None]).all():
        sys.exit("the array is wrong")


def connect(is_sender: bool, address: str) -> Any:
    import verbena

    if is_sender:
        return verbena.connect(address, provider="soft")
    listener = verbena.listen(address, provider="soft")
    print("listening", flush=True)
    return listener.accept()


def over_gloo(is_sender: bool, address: str) -> tuple[Callable[[Any], object], Callable[[Any], object]]:
    import torch
    import torch.distributed as dist

    if not is_sender:
        print("listening", flush=True)
    rank = int(is_sender)
    dist.init_process_group("gloo", init_method=f"tcp://{address}", rank=rank, world_size=2)
    return lambda x: dist.send(torch.from_numpy(x), 1 - rank), lambda x: dist.recv(torch.from_numpy(x), 1 - rank)


def speed(is_sender: bool, send: Callable[[Any], object], recv: Callable[[Any], object]) -> dict[str, float]:
    array, word = make_array() if is_sender else np.empty((SIZE // BLOCK, BLOCK // 8), np.int64), np.zeros(1)
    for _ in range(2):
        if is_sender:
            recv(word)
            start = time.perf_counter()
            send(array)
            recv(word)
            seconds = time.perf_counter() - start
        else:
            array[:, 0] = 0
            send(word)
            recv(array)
            send(word)
            check(array)
    return {"gbps": 8 * SIZE / seconds / 1e9} if is_sender else {}


def memory(is_sender: bool, address: str, before: float) -> dict[str, float]:
    peer = connect(is_sender, address)
    if not is_sender:
        array = peer.recv()
        peer.send(resident_mib("VmHWM") - before)
        check(array)
        return {}
    peer.send(make_array())
    return {"mib": max(resident_mib("VmHWM") - before, peer.recv())}


def main() -> None:
    work, role, address = sys.argv[1:]
    is_sender, before = role == "send", resident_mib("VmRSS")
    figures: dict[str, Any]
    if work == "verbena":
        peer = connect(is_sender, address)
        figures = {"wire": peer.links()[0].wire} | speed(is_sender, peer.send, peer.recv)
    elif work == "gloo":
        figures = speed(is_sender, *over_gloo(is_sender, address))
    elif work == "memory":
        figures = memory(is_sender, address, before)
    else:
        array = make_array()
        figures = {"mib": resident_mib("VmRSS") - before}
        del array
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
