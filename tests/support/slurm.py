"""A private Slurm cluster on loopback: a controller, and three nodes with invented sizes."""

import getpass
import os
import pwd
import secrets
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.servers import accepts, program, running
from tests.support.service import free_port
from tests.support.waiting import until

NODES = {
    "node1": "CPUs=8 RealMemory=16000",
    "node2": "CPUs=8 RealMemory=16000",
    "gpu1": "CPUs=8 RealMemory=32000 Gres=gpu:a100:2 Features=nvlink",
}
CONF = """
ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MessageTimeout=3
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
ReturnToService=2
KillWait=2
MaxJobCount=30000
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
JobAcctGatherType=jobacct_gather/linux
TopologyPlugin=topology/tree
GresTypes=gpu
{nodes}
PartitionName=main Nodes=node[1-2] Default=YES MaxTime=2-00:00:00
PartitionName=short Nodes=node[1-2] MaxTime=30
PartitionName=gpu Nodes=gpu1
"""
OTHER_FILES = {
    # It is not used, but without it slurmd dies where cgroup v2 is mounted read-only.
    "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
    "gres.conf": "NodeName=gpu1 Name=gpu Type=a100 File=/dev/null\n"
    "NodeName=gpu1 Name=gpu Type=a100 File=/dev/zero\n",
    "topology.conf": "SwitchName=rack1 Nodes=node[1-2]\nSwitchName=rack2 Nodes=gpu1\n"
    "SwitchName=core Switches=rack[1-2]\n",
}
PROFILING = """
ProfileInfluxDBHost={url}
ProfileInfluxDBDatabase=labprofiles
ProfileInfluxDBRTPolicy=autogen
ProfileInfluxDBDefault=None
ProfileInfluxDBUser=slurm
ProfileInfluxDBPass={token}
"""
ACCOUNTING = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={port}
AccountingStoragePass={folder}/munge.sock
AccountingStorageTRES=gres/gpu
"""
SLURMDBD = """
AuthInfo=socket={folder}/munge.sock
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={port}
CommunicationParameters=NoInAddrAny
SlurmUser={user}
PidFile={folder}/slurmdbd.pid
LogFile={folder}/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={database_port}
"""


class Slurm:
    """Runs the cluster for the length of a `with` block.

    `more_lines` go into slurm.conf. `profiles_to` is a URL and a token for its InfluxDB plugin.
    `topology` is the text of topology.conf, and `cgroup` that of cgroup.conf.
    With `accounting`, it has slurmdbd and a MariaDB.
    """

    def __init__(
        self,
        *more_lines: str,
        profiles_to: tuple[str, str] | None = None,
        topology: str = OTHER_FILES["topology.conf"],
        cgroup: str = OTHER_FILES["cgroup.conf"],
        accounting: bool = False,
    ) -> None:
        self.accounting = accounting
        self.files = OTHER_FILES | {"topology.conf": topology, "cgroup.conf": cgroup}
        self.more_lines, self.profiles_to = list(more_lines), profiles_to
        self.stack, self.controller = ExitStack(), ExitStack()

    def __enter__(self):
        with self.stack as stack:
            # Not pytest's own folder, which is closed to the accounts that jobs run as.
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            self.conf, self.work = self.folder / "slurm.conf", self.folder / "work"
            self.environment = {"PATH": os.environ["PATH"], "SLURM_CONF": str(self.conf)}
            self._write_files()
            stack.enter_context(running(self._munged()))
            until((self.folder / "munge.sock").exists, "munged")
            if self.accounting:
                self._start_accounting(stack)
            stack.push(self.controller)
            self.start_controller()
            for node in NODES:
                stack.enter_context(self._daemon("slurmd", "-N", node))
            until(lambda: self.run("sinfo", "-hp", "main,gpu", "-o%T").split() == ["idle"], "nodes")
            stack.callback(self.clear)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def start_controller(self):
        self.controller.enter_context(self._daemon("slurmctld"))
        until(lambda: "UP" in self.run("scontrol", "ping", check=False), "slurmctld")

    def stop_controller(self):
        self.controller.close()

    def run(self, name, *arguments, account=None, check=True):
        who = {}
        if account:
            who = {"user": account, "group": pwd.getpwnam(account).pw_gid, "extra_groups": []}
        command, where = [program(name), *arguments], {"cwd": self.work, "env": self.environment}
        done = subprocess.run(command, capture_output=True, text=True, **where, **who)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def sbatch(self, script, *options, account=None):
        return int(self.run("sbatch", "--parsable", *options, "--wrap", script, account=account))

    def clear(self):
        """Cancels every job. They outlive slurmd, but should not outlive a test."""
        if active := self.run("squeue", "-ah", "-o", "%A").split():
            self.run("scancel", *active, check=False)
        until(lambda: not self.run("squeue", "-ah"), "an empty queue", every_s=0.2)

    def _start_accounting(self, stack):
        given = {"folder": self.folder, "user": getpass.getuser()}
        given |= {"port": free_port(), "database_port": free_port()}
        (data := self.folder / "mariadb").mkdir()
        options = {"datadir": data, "socket": data / "sock", "user": given["user"]}
        options |= {"bind-address": "127.0.0.1", "port": given["database_port"]}
        options |= {"innodb-log-file-size": "8M", "innodb-flush-method": "nosync"}
        command = [program("mariadbd", "/usr/sbin"), "--no-defaults", "--skip-grant-tables"]
        stack.enter_context(running([*command, *(f"--{k}={v}" for k, v in options.items())]))
        until(lambda: accepts(given["database_port"]), "MariaDB")
        (conf := self.folder / "slurmdbd.conf").touch(0o600)
        conf.write_text(SLURMDBD.format(**given))
        self.conf.write_text(self.conf.read_text() + ACCOUNTING.format(**given))
        stack.enter_context(self._daemon("slurmdbd"))
        until(lambda: accepts(given["port"]), "slurmdbd")

    def _daemon(self, name, *options):
        command = [program(name, "/usr/sbin"), "-D", *options]
        return running(command, env=self.environment, cwd=self.folder)

    def _munged(self):
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={self.folder}/munge.{end}" for option, end in files.items()]
        return [program("munged", "/usr/sbin"), "--foreground", *options]

    def _write_files(self):
        self.folder.chmod(0o755)
        for name in ("state", "spool", "work"):
            (self.folder / name).mkdir()
        self.work.chmod(0o1777)
        (key := self.folder / "munge.key").touch(0o600)
        key.write_bytes(secrets.token_bytes(128))
        nodes = "\n".join(
            f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={free_port()} {size}"
            for name, size in NODES.items()
        )
        conf = CONF.format(
            port=free_port(), user=getpass.getuser(), folder=self.folder, nodes=nodes
        )
        if self.profiles_to:
            url, token = self.profiles_to
            (self.folder / "acct_gather.conf").write_text(PROFILING.format(url=url, token=token))
            conf += "AcctGatherProfileType=acct_gather_profile/influxdb\n"
        self.conf.write_text(conf + "\n".join([*self.more_lines, ""]))
        for name, text in self.files.items():
            (self.folder / name).write_text(text)
