"""A trainer sends a checkpoint after each epoch, and an evaluator scores it. It needs PyTorch.

python3 checkpoint.py --listen :7174   # on the evaluator's machine
python3 checkpoint.py pc2              # on the trainer's
"""

import argparse
from typing import Any

import torch
import verbena


def make_model() -> Any:
    return torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 256))


def loss_of(model: Any, seed: int) -> Any:
    """The model learns to reverse its input."""
    inputs = torch.randn(256, 256, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.mse_loss(model(inputs), inputs.flip(1))


def train(peer: verbena.Peer) -> None:
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(1, 4):
        for step in range(10):
            optimizer.zero_grad()
            loss_of(model, seed=100 * epoch + step).backward()
            optimizer.step()
        # This returns when the evaluator has it all, so training can then change the weights.
        peer.send({"epoch": epoch, "model": model.state_dict(), "optimizer": optimizer.state_dict()})
        print(f"sent epoch {epoch}: loss {loss_of(model, seed=0).item():.4f}")


def evaluate(peer: verbena.Peer) -> None:
    model = make_model()
    while True:
        try:
            # The weights land in the model's own tensors. Where into has None, recv allocates.
            checkpoint = peer.recv(into={"epoch": None, "model": model.state_dict(), "optimizer": None})
        except EOFError:
            return
        print(f"received epoch {checkpoint['epoch']:d}: loss {loss_of(model, seed=0).item():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("address", help="HOST[:PORT]")
    parser.add_argument("--listen", action="store_true", help="be the evaluator")
    parser.add_argument("--key-file", help='encrypt, with a key from "verbena keygen"')
    args = parser.parse_args()
    if args.listen:
        with verbena.listen(args.address, key_file=args.key_file) as listener:
            print("listening on", listener.address, flush=True)
            with listener.accept() as peer:
                evaluate(peer)
    else:
        with verbena.connect(args.address, key_file=args.key_file) as peer:
            train(peer)


if __name__ == "__main__":
    try:
        main()
    except verbena.Error as error:
        raise SystemExit(f"checkpoint: {error}") from None
