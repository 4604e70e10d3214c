"""One of two NCCL ranks on GPU 0. It checks and times all-reduce at three sizes.

usage: allreduce.py RANK FILE    The ranks meet through FILE, which must not exist yet.
"""

import statistics
import sys
import time

import torch
import torch.distributed as dist

# NCCL picks its protocol by size. The smallest uses LL, which polls the data itself.
SIZES = (1 << 10, 1 << 20, 64 << 20)
ROUNDS = 9


def median_seconds(rank: int, size: int, gpu: torch.device) -> float:
    """Returns the time of one all-reduce, and exits if a sum is wrong."""
    times = []
    for seed in range(ROUNDS):
        # Each round has new data, so that a stale buffer gives a wrong sum.
        random = torch.Generator(gpu).manual_seed(seed)
        parts = torch.randint(1 << 20, (2, size // 4), generator=random, device=gpu, dtype=torch.int32)
        total = parts[rank].clone()
        torch.cuda.synchronize()
        start = time.perf_counter()
        dist.all_reduce(total)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if not torch.equal(total, parts[0] + parts[1]):
            sys.exit(f"wrong sums for {size} bytes, in round {seed}")
    return statistics.median(times)


def main() -> None:
    rank, gpu = int(sys.argv[1]), torch.device("cuda:0")
    dist.init_process_group("nccl", store=dist.FileStore(sys.argv[2], 2), rank=rank, world_size=2, device_id=gpu)
    for size in SIZES:
        seconds = median_seconds(rank, size, gpu)
        print(f"all-reduce of {size} bytes: {seconds * 1e3:.3f} ms, {8 * size / seconds / 1e9:.3f} Gb/s", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
