"""What reaches a running job from outside its script: steps, signals and its owner's channels."""

import json
import os
import signal
import socket
import traceback
from contextlib import suppress

import psutil

from shunter.common import wake_fifo
from shunter.common.node_protocol import Channel, Instruction, SignalTarget
from shunter.node import commands, gate, processes, steps
from shunter.node.record import Record
from shunter.node.script import Script, spawn

JOB_VARIABLES = (
    *("SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_NAME", "SLURM_JOB_USER", "SLURM_JOB_UID"),
    *("SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURM_JOB_NUM_NODES", "SLURM_JOB_PARTITION"),
    *("SLURM_CPUS_ON_NODE", "SLURM_CONF", "SLURM_SUBMIT_DIR", "SLURM_CLUSTER_NAME"),
)
"""A step's tasks get these even if the script has unset them."""
MPI_LAUNCHERS = {
    *("mpirun", "mpiexec", "orterun", "orted", "prterun", "prted"),
    *("hydra_pmi_proxy", "hydra_bstrap_proxy"),
}
"""These would pass a checkpoint signal on a second time, or kill their ranks within seconds."""


class Visitors:
    def __init__(self, record: Record, script: Script) -> None:
        """Open the job's gate, if it can have steps. Its script may call there at once."""
        self.record, self.script = record, script
        self.step_numbers = steps.Numbers()
        self.runners: set[int] = set()
        """The processes that run a step's tasks here."""
        self.local_steps: set[int] = set()
        """Each `shunter step` that runs its tasks itself."""
        self.helpers: set[int] = set()
        """Each `srun`, and each `shunter step` that has runners."""
        self.channel_ends: set[int] = set()
        self.followed: set[str] = set()
        self.gate: gate.Gate | None = None
        if allocation := script.spec.get("allocation"):
            local = script.folder.listen("gate", socket.socket(socket.AF_UNIX), script.account)
            is_public = allocation["runs_once"] and len(allocation["nodes"]) > 1
            self.gate = gate.Gate(allocation["secret"], local, is_public=is_public)
            script.folder.run.mkdir(0o700)
            script.account.hand_over(script.folder.run)
            allocation["variables"] = {
                name: value for name, value in script.environment.items() if name in JOB_VARIABLES
            }
            self._share_allocation()
            if self.gate.port:
                record.save_step_port(self.gate.port)
                wake_fifo.wake(record.node_folder)

    @property
    def sockets(self) -> list[socket.socket]:
        return self.gate.sockets if self.gate else []

    @property
    def own_processes(self) -> set[int]:
        """Those that are Shunter's overhead, whose memory is not charged to the job."""
        return self.runners | self.local_steps | self.helpers | self.channel_ends

    def receive(self, ready: socket.socket) -> None:
        """Handle what has arrived on one of the gate's sockets."""
        if not (call := self.gate and self.gate.receive(ready)):
            return
        # A caller that gets no answer says so itself.
        with call.connection as connection, suppress(OSError):
            if connection.family == socket.AF_UNIX:
                self.helpers.add(steps.peer_pid(connection))
            if call.request is gate.Request.RUNNER:
                self.runners.add(self.script.spawn_helper("shunter.steps.runner", connection))
            else:
                connection.send(b"%d" % self.step_numbers.take())

    def follow_instructions(self) -> None:
        for instruction in self.record.instructions(but=self.followed):
            self.followed.add(instruction["id"])
            try:
                self._follow(instruction)
            except OSError:  # That is no reason to lose the job.
                traceback.print_exc()

    def forget(self, gone: set[int]) -> None:
        for pids in (self.runners, self.local_steps, self.helpers, self.channel_ends):
            pids -= gone

    def send_signal(self, number: int, to: SignalTarget) -> None:
        """Signal the script, the tasks of steps, or the job's processes: all, or its handlers."""
        own = self.own_processes
        if to == "script":
            chosen = [
                each for each in processes.children(os.getpid()) if each.pid == self.script.pid
            ]
        elif to == "steps":
            parents = self.runners | self.local_steps
            chosen = [task for pid in parents for task in processes.children(pid)]
        else:
            chosen = [each for each in processes.descendants(os.getpid()) if each.pid not in own]
        if to == "handlers":  # Open MPI's launcher would pass it on to the ranks a second time.
            handlers = (each for each in chosen if processes.handles(each, number))
            chosen = [each for each in handlers if not _is_mpi_launcher(each)]
        processes.signal_all(chosen, number)

    def terminate(self) -> None:
        """Send SIGTERM to every process, once. A runner sends it to its tasks itself."""
        theirs = {each for pid in self.runners for each in processes.descendants(pid)}
        others = (each for each in processes.descendants(os.getpid()) if each not in theirs)
        processes.signal_all(others, signal.SIGTERM, signal.SIGCONT)

    def ask_to_save(self, number: int) -> None:
        """Send the checkpoint signal to each of the job's own processes, and close its channels.

        Whatever starts tasks is spared, so that it carries their output until they have saved.
        """
        with suppress(OSError):
            self.script.folder.saving.touch()
        own, everything = self.own_processes, processes.descendants(os.getpid())
        saving = [each for each in everything if not (each.pid in own or _is_mpi_launcher(each))]
        processes.signal_all(saving, number, signal.SIGCONT)
        channel_ends = (each for each in everything if each.pid in self.channel_ends)
        processes.signal_all(channel_ends, signal.SIGTERM)

    def close(self) -> None:
        if self.gate:
            self.gate.close()

    def _follow(self, instruction: Instruction) -> None:
        if "peers" in instruction:
            self.script.spec["allocation"]["peers"] = instruction["peers"]
            self._share_allocation()
        if "signal" in instruction:
            self.send_signal(*instruction["signal"])
        if "channel" in instruction:
            self._open(instruction["channel"])
        if "time_limit_s" in instruction:
            self.script.change_time_limit(instruction["time_limit_s"])

    def _share_allocation(self) -> None:
        script = self.script
        script.folder.write("allocation", json.dumps(script.spec["allocation"]), script.account)

    def _open(self, channel: Channel) -> None:
        """Start two processes: one to call the server as the worker, and one to act as the job."""
        variables = channel["variables"] | {"URL": channel["url"], "TICKET": channel["ticket"]}
        module = {
            "session": "shunter.channels.session",
            "terminal": "shunter.steps.runner",
            "port": f"shunter.channels.ports {channel['port']}",
        }[channel["to"]]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            calling = commands.python("shunter.channels.websocket")
            self.channel_ends.add(spawn(calling, env=variables, stdin=ours))
            self.channel_ends.add(self.script.spawn_helper(module, theirs))


def _is_mpi_launcher(process: psutil.Process) -> bool:
    try:
        return process.name().partition(".")[0] in MPI_LAUNCHERS  # As in mpiexec.hydra.
    except psutil.Error:
        return False
