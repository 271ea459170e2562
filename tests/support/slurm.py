"""A real one-node SLURM from Debian's packages, on loopback, with a configuration, key and ports of its own."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from .command import until

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=cpu Nodes=localhost Default=YES State=UP
"""


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{os.environ['PATH']}:/usr/sbin"}

    def ask(self, *command):
        return subprocess.run(command, capture_output=True, text=True, env=self.env, timeout=60).stdout.strip()

    def jobs(self):
        """The state of each job and array task that has not ended."""
        return dict(line.split() for line in self.ask("squeue", "-hr", "--format=%i %T").splitlines())

    def wait(self):
        until(lambda: not self.jobs(), self.logs, timeout=150)

    def set_partition(self, state):
        self.ask("scontrol", "update", "PartitionName=cpu", f"State={state}")

    def logs(self):
        return "\n".join(path.read_text()[-1500:] for path in self.folder.glob("*.log"))

    @contextmanager
    def daemon(self, name, *arguments):
        assert shutil.which(name, path=self.env["PATH"]), f"{name} is not installed: .ci/run names the packages"
        with (self.folder / f"{name}.log").open("w") as log:
            process = psutil.Popen([*_as_localhost(), name, *arguments], stdout=log, stderr=log, env=self.env)
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
            process.wait()

    def cancel_all(self):
        if jobs := self.jobs():
            self.ask("scancel", *jobs)
            self.wait()


@contextmanager
def cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))  # short enough for a socket
        slurm = Slurm(folder)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            ports = [one.getsockname()[1], other.getsockname()[1]]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, ports=ports, user=getpass.getuser()))
        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "munged.pid", "seed-file": "seed"}
        stack.enter_context(slurm.daemon("munged", "-F", "-f", *(f"--{k}={folder / v}" for k, v in files.items())))
        until((folder / "munge.sock").exists, slurm.logs)
        daemons = [
            stack.enter_context(slurm.daemon("slurmctld", "-D", "-c")),
            stack.enter_context(slurm.daemon("slurmd", "-D", "-N", "localhost")),
        ]
        until(lambda: slurm.ask("sinfo", "-h", "--format=%T") == "idle", slurm.logs)
        stack.callback(slurm.cancel_all)
        addresses = {connection.laddr.ip for daemon in daemons for connection in daemon.net_connections()}
        assert addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses)
        yield slurm


def _as_localhost():
    """The daemons listen where the host's name leads. Unless that is loopback, they get a host name of their own."""
    with suppress(OSError):
        if ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            return []
    return ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]
