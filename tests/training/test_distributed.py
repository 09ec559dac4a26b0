"""Two processes on loopback get the gradients of one."""

import subprocess
import sys

_WORKER = """
import os, sys, torch
from torch import distributed, nn
from qlassify import photonic, qubit

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
rank = int(sys.argv[1])
distributed.init_process_group("gloo", "file://" + sys.argv[2], world_size=2, rank=rank)
torch.manual_seed(0)
network = nn.Sequential(
    photonic.Layer(photonic.Circuit(3).mesh().encode(2).mesh(), [1, 1, 0], photonic.MeanPhotons()),
    qubit.Layer(qubit.Circuit(3).encode(3)),
    qubit.Layer(qubit.Circuit(3).encode(3).ansatz(6)),
)
x = torch.rand(8, 2)
expected = torch.autograd.grad(network(x).square().mean(), list(network.parameters()))
parallel = nn.parallel.DistributedDataParallel(network)
parallel(x[rank::2]).square().mean().backward()
torch.testing.assert_close([p.grad for p in network.parameters()], list(expected))
distributed.destroy_process_group()
"""


def test_distributed_data_parallel(tmp_path):
    workers = [
        subprocess.Popen([sys.executable, "-c", _WORKER, rank, tmp_path / "meet"]) for rank in "01"
    ]
    try:
        assert [worker.wait(200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
