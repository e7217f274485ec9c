"""The options of sbatch, and what becomes of each."""

from collections.abc import Mapping
from typing import NamedTuple

from shunter.common.command_lines import Syntax

Options = Mapping[str, str]

SIZES = Syntax(
    "nodes/N= ntasks/n= ntasks-per-node= tasks-per-node= ntasks-per-gpu= cpus-per-task/c=",
    "cpus-per-gpu= mincpus= mem= mem-per-cpu= mem-per-gpu= overcommit/O use-min-nodes",
    "gpus/G= gpus-per-node= gpus-per-task= gres=",
)
KEPT = Syntax(
    "array/a= begin/b= chdir/D= workdir= comment= constraint/C= dependency/d= distribution/m=",
    "error/e= exclude/x= exclusive? export= hold/H ignore-pbs input/i= job-name/J= nodelist/w=",
    "no-requeue requeue open-mode= output/o= partition/p= signal= time/t= wait-all-nodes=",
)
OF_THE_COMMAND = Syntax(
    "export-file= nodefile/F= parsable propagate? quiet/Q test-only verbose/v wait/W wrap=",
    "help/h usage version/V",
)
"""These are dealt with where the job is submitted."""
ONLY_IN_SLURM = Syntax(
    "account/A= qos/q= reservation= licenses/L= wckey= hint= mcs-label=",
    "contiguous switches= tmp= prefer= spread-job oversubscribe/s gres-flags= gpu-bind=",
    "gpu-freq= cpu-freq= mem-bind= network= no-kill/k? time-min= deadline= threads-per-core=",
    "cores-per-socket= sockets-per-node= ntasks-per-core= ntasks-per-socket= extra-node-info/B=",
)
"""A Slurm pool passes these on. Elsewhere each gets a warning."""
MAIL = Syntax("mail-type= mail-user=")
"""A Slurm pool passes these on too. Elsewhere Shunter sends the mail."""
IGNORED = Syntax(
    "nice? priority= clusters/M= cluster= cluster-constraint= acctg-freq= profile= batch= power=",
    "core-spec/S= thread-spec= delay-boot= reboot get-user-env? kill-on-invalid-dep= extra=",
    "gpus-per-socket= segment= tres-bind= tres-per-task= resv-ports? oom-kill-step? stepmgr",
)
REFUSED = Syntax("bb= bbf= container= container-id= uid= gid=")
"""Without these, the job would run in another place or as someone else than it asks."""

SYNTAX = Syntax.union(SIZES, KEPT, OF_THE_COMMAND, ONLY_IN_SLURM, MAIL, IGNORED, REFUSED)
OLDER_NAMES = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir", "cluster": "clusters"}
MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
RIVALS = (MEMORY, ("requeue", "no-requeue"))
"""One of a group replaces the others that an earlier source has set."""

NAMED_AS_THEIR_VARIABLE = (
    "account acctg-freq batch clusters constraint container core-spec cpus-per-gpu delay-boot "
    "distribution error exclusive export get-user-env gpus gpus-per-node gpus-per-task gpu-bind "
    "gpu-freq gres gres-flags hint ignore-pbs input job-name mem-bind mem-per-cpu mem-per-gpu "
    "network no-kill no-requeue open-mode output overcommit partition power profile qos requeue "
    "reservation signal spread-job threads-per-core thread-spec use-min-nodes wait wait-all-nodes "
    "wckey"
)
VARIABLES = {
    f"SBATCH_{option.upper().replace('-', '_')}": option
    for option in NAMED_AS_THEIR_VARIABLE.split()
} | {
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_REQ_SWITCH": "switches",
    "SBATCH_TIMELIMIT": "time",
}


class BadValue(ValueError):
    """An option cannot be kept, or its value cannot be read."""

    def __init__(self, option: str, why: str) -> None:
        super().__init__(f"--{option}: {why}")
        self.option = option


class Notice(NamedTuple):
    """A warning about an option, or else about a line of the script."""

    text: str
    option: str = ""
    line: int = 0


def merged(*sources: Options) -> dict[str, str]:
    """Combine sources of options, of which the later win."""
    found: dict[str, str] = {}
    for source in sources:
        replaced = {each for group in RIVALS if source.keys() & group for each in group}
        found = {option: value for option, value in found.items() if option not in replaced}
        found |= {OLDER_NAMES.get(option, option): value for option, value in source.items()}
    return found


def from_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the defaults that `SBATCH_*` variables give. They win over a script's lines."""
    found = {option: environment[name] for name, option in VARIABLES.items() if name in environment}
    return {o: value for o, value in found.items() if value or SYNTAX.is_flag(o)}


def as_arguments(options: Options) -> list[str]:
    return [f"--{option}={value}" if value else f"--{option}" for option, value in options.items()]
