"""Trains a tiny language model on packed Parquet: python train_packed.py out/data

It needs PyTorch and pyarrow, and rows of one length, such as `pack = { length = 256, remainder = "drop" }` gives.
"""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow.parquet as pq
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

VOCABULARY = 50_257
STEPS = 60
NO_TARGET = -100


class PackedRows(IterableDataset):
    """Pairs of tokens and their targets. Each worker of the loader reads its own files."""

    def __init__(self, folder: Path) -> None:
        self.files = sorted(folder.rglob("*.parquet"))

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        worker = get_worker_info()
        for path in self.files[worker.id :: worker.num_workers] if worker else self.files:
            for batch in pq.ParquetFile(path).iter_batches(batch_size=256):
                for ids, lengths in zip(batch["input_ids"], batch["seq_lengths"], strict=True):
                    tokens = torch.tensor(ids.values.to_numpy(), dtype=torch.long)
                    ends = torch.tensor(lengths.as_py()).cumsum(0)
                    targets = tokens.roll(-1)
                    # Nothing is predicted across documents, or in padding.
                    targets[ends - 1] = NO_TARGET
                    targets[ends[-1] :] = NO_TARGET
                    yield tokens, targets


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, 32), torch.nn.Linear(32, VOCABULARY)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.03)
    loader = DataLoader(PackedRows(Path(sys.argv[1])), batch_size=4, num_workers=2)
    for step, (tokens, targets) in enumerate(islice(loader, STEPS), start=1):
        logits = model(tokens.to(device)).flatten(0, 1)
        loss = torch.nn.functional.cross_entropy(logits, targets.to(device).flatten(), ignore_index=NO_TARGET)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 10 == 0:
            print(f"step {step}: loss {loss.item():.2f}")


if __name__ == "__main__":
    main()
