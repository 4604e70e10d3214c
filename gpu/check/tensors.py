"""Moves PyTorch tensors on GPU 0 with the Python package, on loopback, and checks every element."""

from typing import Any

import torch
import verbena

SIZES = (0, 5, 1 << 20)  # empty, packed and registered


def behind_a_kernel(tensor: Any, value: int) -> Any:
    """Fills a tensor only after a delay on the current stream, which shows a missing synchronization."""
    torch.cuda._sleep(100_000_000)
    return tensor.fill_(value)


def check(what: str, tensor: Any, value: int, device: str) -> None:
    if tensor.device.type != device or not bool((tensor == value).all()):
        raise SystemExit(f"{what}: want {value} on {device}, got {tensor}")


def main() -> None:
    listener = verbena.listen("127.0.0.1:0", provider="soft")
    sender, receiver = verbena.connect(listener.address, provider="soft"), listener.accept()

    def move(x: Any, into: Any = None) -> Any:
        sent = sender.start_send(x)
        got = receiver.recv(into, timeout=30)
        sent.result(30)
        return got

    def new(size: int, device: str = "cuda") -> Any:
        return torch.zeros(size, dtype=torch.bfloat16, device=device)

    with torch.cuda.stream(torch.cuda.Stream()):
        for size in SIZES:
            check("new memory", move(behind_a_kernel(new(size), 1)), 1, "cuda")
            check("to the host", move(behind_a_kernel(new(size), 2), new(size, "cpu")), 2, "cpu")
            check("from the host", move(new(size, "cpu") + 3, behind_a_kernel(new(size), 9)), 3, "cuda")
            check("strided", move(behind_a_kernel(new(2 * size), 4)[::2], new(2 * size)[::2]), 4, "cuda")
        for i, got in move({i: new(100_000) + i for i in range(200)}).items():
            check("a state dict", got, i, "cuda")

        source, target, back = new(SIZES[-1]), new(SIZES[-1]), new(SIZES[-1])
        shared = receiver.register(target, verbena.Access.REMOTE_READ | verbena.Access.REMOTE_WRITE)
        local = sender.register(source)
        behind_a_kernel(source, 5)
        sender.write([(local, shared.remote)])
        shared.arrived()
        check("write", target, 5, "cuda")
        behind_a_kernel(target, 6)
        shared.leaving()
        sender.read([(sender.register(back), shared.remote)])
        check("read", back, 6, "cuda")
    print("tensors are right")


if __name__ == "__main__":
    main()
