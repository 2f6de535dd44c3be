"""Trains a tiny language model on packed Parquet. It needs PyTorch and pyarrow.

The model predicts each token from the one before it. Put your own in its place.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

# PyTorch comes first, or pyarrow loads the system's C++ library, which may be too old for it.
# isort: split
import pyarrow.parquet as pq

NO_TARGET = -100

Example = tuple[torch.Tensor, torch.Tensor]


class PackedRows(IterableDataset):
    """Pairs of tokens and their targets. Each worker of the loader reads its own files."""

    def __init__(self, folder: Path) -> None:
        self.files = sorted(folder.rglob("*.parquet"))

    def __iter__(self) -> Iterator[Example]:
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


def join(rows: list[Example]) -> Example:
    """Rows may differ in length, so a batch is its rows end to end."""
    tokens, targets = zip(*rows, strict=True)
    return torch.cat(tokens), torch.cat(targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the files of one split, such as out/data/train")
    parser.add_argument("--vocabulary", type=int, required=True, help="the tokenizer's number of ids")
    parser.add_argument("--steps", type=int, default=60, help="the most steps to train for")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Sequential(torch.nn.Embedding(args.vocabulary, 32), torch.nn.Linear(32, args.vocabulary))
    optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=0.03)
    loader = DataLoader(PackedRows(args.folder), batch_size=2, num_workers=2, collate_fn=join)
    step = 0
    for step, (tokens, targets) in enumerate(islice(loader, args.steps), start=1):
        loss = torch.nn.functional.cross_entropy(model(tokens.to(device)), targets.to(device), ignore_index=NO_TARGET)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.1f}")
    if step == 0:
        parser.error(f"there are no rows in {args.folder}")


if __name__ == "__main__":
    main()
