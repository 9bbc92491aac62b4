"""What each rank checks, with a GPU of its own."""

import rtensor as torch
from rtensor import distributed as dist
from rtensor.distributed import _nccl

dist.init_process_group("nccl")
rank = dist.get_rank()
torch.cuda.set_device(rank)
called, call = [], _nccl._call
_nccl._call = lambda gpu, name, *arguments: called.append(name) or call(gpu, name, *arguments)


def mine(dtype=torch.float32):
    return (torch.arange(6, device="cuda").view(2, 3) + 10 * rank).to(dtype)


for dtype in torch.float32, torch.bfloat16, torch.int64:
    dist.all_reduce(x := mine(dtype).T)
    assert x.T.tolist() == [[10, 12, 14], [16, 18, 20]]
    dist.broadcast(x := mine(dtype)[:, 1:], 1)
    assert x.tolist() == [[11, 12], [14, 15]]
    dist.all_gather_into_tensor(x := mine(dtype).new_empty(4), mine(dtype)[:, 0])
    assert x.tolist() == [0, 3, 10, 13]
assert called[-9:] == ["ncclAllReduce", "ncclBroadcast", "ncclAllGather"] * 3

with torch.cuda.Stream():
    work = dist.all_reduce(x := mine(), dist.ReduceOp.AVG, async_op=True)
work.wait()
assert x[0].tolist() == [5, 6, 7]

dist.all_reduce(x := mine(), dist.ReduceOp.MAX)
assert x[0].tolist() == [10, 11, 12]

called.clear()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1).cuda(), device_ids=[rank])
model(mine()).sum().backward()
assert model.module.weight.grad.tolist() == [[13, 15, 17]] and "ncclAllReduce" in called
dist.destroy_process_group()
print("passed")
