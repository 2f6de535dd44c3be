"""Compares the tensor ops with PyTorch's own, in f64, at sizes that the emulated GPU is too slow for.

against_pytorch.py ROCPIPE DEVICE
"""

import os
import subprocess
import sys
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

ROWS = 5003
rocpipe, device = os.path.abspath(sys.argv[1]), sys.argv[2]
folder = tempfile.TemporaryDirectory()
os.chdir(folder.name)
torch.manual_seed(1)
torch.set_grad_enabled(False)

layers = torch.nn.ModuleDict(
    {
        "fc": torch.nn.Linear(771, 129),
        "head": torch.nn.Linear(771, 1),
        "conv": torch.nn.Conv2d(3, 8, (5, 3), stride=(1, 2), padding=(2, 1)),
        "norm": torch.nn.BatchNorm2d(3),
    }
).eval()
for part in (layers.norm.weight, layers.norm.bias, layers.norm.running_mean, layers.norm.running_var):
    part.uniform_(0.5, 2)
table, references = torch.randn(1000, 300), torch.randn(20_001, 771)
save_file({**layers.state_dict(), "embeddings": table, "references": references}, "w")
layers.double()

inputs = {
    "x": torch.randn(ROWS, 771),
    "stack": torch.randn(ROWS, 5, 264).half(),
    "image": torch.randn(ROWS, 3, 17, 13),
    "ids": torch.randint(1000, (ROWS, 200)),
}
x, stack, image = (inputs[name].double() for name in ("x", "stack", "image"))
left, right = stack[:, :-1], stack[:, 1:]


def rounded(dtype):
    return F.linear(x.to(dtype).double(), layers.fc.weight.to(dtype).double(), layers.fc.bias)


GEMM, SHEAF = "op='gemm', input='x', weights='w'", "op='sheaf', sections=['stack']"
NEAREST = "op='nearest', input='x', references='w', column='references', k=40"
CASES = {
    f"{GEMM}, prefix='fc', activation='relu'": layers.fc(x).relu(),
    f"{GEMM}, prefix='fc', precision='f16'": rounded(torch.float16),
    f"{GEMM}, prefix='fc', precision='bf16'": rounded(torch.bfloat16),
    f"{GEMM}, prefix='head'": layers.head(x),
    f"{SHEAF}, metric='l1'": (left - right).abs().sum(-1),
    f"{SHEAF}, metric='l2'": (left - right).norm(dim=-1),
    f"{SHEAF}, metric='linf'": (left - right).abs().amax(-1),
    f"{SHEAF}, metric='cosine'": 1 - F.cosine_similarity(left, right, dim=-1),
    "op='embed', input='ids', table='w'": F.embedding_bag(inputs["ids"], table.double(), mode="mean"),
    NEAREST: (F.normalize(x) @ F.normalize(references.double()).T).topk(40).values,
    f"{NEAREST}, metric='l2'": torch.cdist(x, references.double()).topk(40, largest=False).values,
    "op='relu', input='x'": x.relu(),
    "op='add', input='x', other='x'": x + x,
    "op='normalize', input='stack'": F.normalize(stack, dim=-1),
    "op='batch_norm', input='image', weights='w', prefix='norm'": layers.norm(image),
    "op='conv2d', input='image', weights='w', prefix='conv', stride=[1, 2], padding=[2, 1]": layers.conv(image),
}

flat = {name: pa.FixedSizeListArray.from_arrays(rows.numpy().ravel(), rows[0].numel()) for name, rows in inputs.items()}
pq.write_table(pa.table(flat), "in.parquet", compression="none", use_dictionary=False)
with open("pipeline.toml", "w") as pipeline:
    print("input.path = 'in.parquet'\noutput.path = 'out'", file=pipeline)
    for name, rows in inputs.items():
        print(f"input.tensors.{name}.shape = {list(rows.shape[1:])}", file=pipeline)
    print("stage = [", *(f"{{ {keys}, output='y{i}' }}," for i, keys in enumerate(CASES)), "]", file=pipeline)
subprocess.run([rocpipe, "run", "pipeline.toml", "--device", device], check=True)

errors = []
for index, (keys, expected) in enumerate(CASES.items()):
    name = f"y{index}_score" if "nearest" in keys else f"y{index}"
    column = pq.read_table("out/data/in.parquet", columns=[name])[name].combine_chunks()
    while pa.types.is_list(column.type):
        column = column.flatten()
    found = torch.tensor(column.to_numpy()).view(expected.shape)
    errors.append(float((found - expected).abs().max() / expected.abs().max()))
    print(f"{errors[-1]:.1e} of the largest value: {keys}")
sys.exit(0 if all(error < 1e-5 for error in errors) else "a result differs from PyTorch's")
