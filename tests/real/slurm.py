"""A throwaway Slurm cluster of two nodes, run from a temp folder. It trusts every caller, so it refuses to
start anywhere but in the loopback-only namespace of tests/real/isolated.
"""

import getpass
import socket
import subprocess
from contextlib import ExitStack

import psutil

from tests.support.loop import eventually

NODES = ("n1", "n2")
# Each daemon has a process namespace of its own, in which all dies with the first process, this shell.
MACHINE = ["setpriv", "--pdeathsig", "KILL", "unshare", "--pid", "--mount-proc", "--kill-child"]
MACHINE += ["sh", "-c", '"$@" & wait', "sh"]
CONFIG = """
ClusterName=test
SlurmctldHost=localhost
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
ReturnToService=2
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
NodeName=n1 NodeHostname=localhost Port={ports[1]} CPUs=2
NodeName=n2 NodeHostname=localhost Port={ports[2]} CPUs=2
PartitionName=agents Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("", 0))).getsockname()[1] for _ in range(count)]


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": "/usr/sbin:/usr/bin:/bin", "SLURM_CONF": str(folder / "slurm.conf")}
        self._daemons = {}

    def __enter__(self):
        addresses = [each.address for device in psutil.net_if_addrs().values() for each in device]
        assert not [each for each in addresses if "." in each and not each.startswith("127.")], (
            "run this under tests/real/isolated"
        )
        self.run("ip", "address", "replace", "127.0.0.2/8", "dev", "lo")  # or getaddrinfo finds no IPv4
        for name in ("state", *NODES):
            (self.folder / name).mkdir(parents=True)
        config = CONFIG.format(folder=self.folder, user=getpass.getuser(), ports=_free_ports(3))
        (self.folder / "slurm.conf").write_text(config)
        try:
            self._start("controller", "slurmctld", "-D", "-c")
            for node in NODES:
                self._start(node, "slurmd", "-D", "-N", node)
            eventually(lambda: self.run("sinfo", "-hN", "-o", "%t", check=False).split() == ["idle"] * 2)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self._daemons):
            self.kill(name)

    def _start(self, name, *argv):
        with (self.folder / f"{name}.log").open("ab") as log:
            self._daemons[name] = subprocess.Popen([*MACHINE, *argv], env=self.env, stdout=log, stderr=log)

    def run(self, *argv, check=True):
        return subprocess.run(argv, env=self.env, capture_output=True, text=True, check=check).stdout

    def jobs(self):
        """The state of each job that waits or runs, by its name."""
        return dict(line.split() for line in self.run("squeue", "-h", "-o", "%j %T").splitlines())

    def set(self, what, state):
        self.run("scontrol", "update", what, f"State={state}", *["Reason=test"] * what.startswith("Node"))

    def processes(self, name):
        """The daemon, and all that runs under it."""
        return psutil.Process(self._daemons[name].pid).children(recursive=True)

    def kill(self, name):
        """As a power cut would: nothing there gets to say goodbye."""
        for first in self.processes(name)[:1]:
            first.kill()
        self._daemons.pop(name).wait()
