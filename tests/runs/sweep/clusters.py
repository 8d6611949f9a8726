"""Real torchrun nodes, Ray nodes and SLURM daemons, all on this machine. Run `make clusters`."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

RUN = ["-m", "riskdiff", "train", "--config-dir", "conf", "data=points", "method=probe"]
RUN += ["backbone.width=16", "samples=60", "trainer.accelerator=cpu", "trainer.max_steps=160"]
TWO_NODES = "trainer.num_nodes=2"

SLURM = """
ClusterName=loopback
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
MpiDefault=none
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
MaxArraySize=2
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(autouse=True)
def _on_loopback(project, monkeypatch):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail(
            "These daemons must be out of any network's reach. Start them with `make clusters`."
        )
    settings = {
        "OMP_NUM_THREADS": "1",
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "RES_OPTIONS": "attempts:0",  # asks no name server
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # takes loopback for the node's address
        "HOME": str(project),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    # Without this file, Ray asks the clouds' metadata servers, even with its statistics off.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")


@pytest.fixture
def start():
    """Start processes that end with the test."""
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.terminate)
            return process

        yield start


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], timeout=600).returncode


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def attempts(seed=0, rank=0):
    """The step at which each attempt began."""
    lines = Path(f"start-{seed}-rank{rank}").read_text().splitlines()
    return [int(line.split()[0]) for line in lines]


def check_two_ranks(folder):
    (rows0, noise0), (rows1, noise1) = (torch.load(f"draws-rank{rank}") for rank in (0, 1))
    assert not rows0.equal(rows1) and not noise0.equal(noise1)
    assert json.loads((folder / "metrics.json").read_text())["steps"] == 160
    assert len((folder / "samples.csv").read_text().splitlines()) == 1 + 60
    assert len((folder / "loss.csv").read_text().splitlines()) == 1 + 2


def check_a_sweep_outlives_a_crash_and_resumes(runs, *launcher):
    sweep = [*RUN, "-m", "seed=0,1,2", *launcher]
    Path("kill-0").touch()
    assert python(*sweep) == 1
    assert [run["status"] for run in runs()] == ["failed", "done", "done"]
    Path("kill-0").unlink()
    assert python(*sweep) == 0
    assert [run["status"] for run in runs()] == ["done"] * 3
    assert [attempts(seed) for seed in range(3)] == [[0, 100], [0], [0]]


def test_a_run_spans_two_torchrun_nodes_and_resumes_there(start):
    def statuses():
        node = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
        run = [*RUN, TWO_NODES, "hydra.run.dir=one"]
        nodes = [start(*node, f"--node-rank={n}", "--master-addr=127.0.0.1", *run) for n in (0, 1)]
        return [each.wait(600) for each in nodes]

    Path("kill-0").touch()
    assert all(statuses())
    Path("kill-0").unlink()
    assert statuses() == [0, 0]
    assert attempts(rank=0) == attempts(rank=1) == [0, 100]
    check_two_ranks(Path("one"))


@pytest.fixture
def _slurm(project, start, monkeypatch):
    assert shutil.which("slurmctld"), "Install SLURM: apt install slurm-wlm"
    folder = project / "slurm"
    folder.mkdir()
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(SLURM.format(host=host, folder=folder))
    monkeypatch.setenv("SLURM_CONF", os.fspath(folder / "slurm.conf"))
    start("slurmctld", "-D")
    for name in ("node1", "node2"):
        start("slurmd", "-D", "-N", name)
    wait_for(lambda: output("sinfo", "--noheader", "--format=%D %t").split() == ["2", "idle"])


@pytest.mark.usefixtures("_slurm")
def test_a_sweep_goes_out_in_arrays_that_slurm_accepts(runs):
    check_a_sweep_outlives_a_crash_and_resumes(runs, "hydra/launcher=submitit_slurm")


@pytest.mark.usefixtures("_slurm")
def test_a_run_spans_two_nodes_under_srun(start):
    srun = ["srun", "--nodes=2", "--ntasks-per-node=1", sys.executable]
    assert start(*srun, *RUN, TWO_NODES, "hydra.run.dir=one").wait(600) == 0
    check_two_ranks(Path("one"))


@pytest.mark.usefixtures("_slurm")
def test_a_job_of_a_sweep_spans_two_slurm_nodes(runs):
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.nodes=2"]
    assert python(*RUN, "-m", TWO_NODES, *launcher) == 0
    check_two_ranks(runs()[0]["folder"])


def test_a_sweep_runs_on_a_ray_worker(runs, request):
    output(sys.executable, "-m", "ray.scripts.scripts", "get-auth-token", "--generate")
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    request.addfinalizer(cluster.shutdown)
    cluster.add_node(num_cpus=0, include_dashboard=False)  # the head, which can take no job
    cluster.add_node(num_cpus=1)
    launcher = ["hydra/launcher=ray", f"hydra.launcher.ray.init.address='{cluster.address}'"]
    check_a_sweep_outlives_a_crash_and_resumes(runs, *launcher)
