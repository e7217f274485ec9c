"""The four networks of Slurm's ticket 25473, and a large one, each checked in both versions."""

from django.contrib.auth.models import User

from topology import services
from topology.fabric.split import LEGACY_VERSION
from topology.models import Topology

TICKET = {
    "disconnected-leaves": {"sw_a": "node[1-16]", "sw_b": "node[17-32]"},
    "disconnected-trunks": {
        "trunk_a": "leaf_a1,leaf_a2",
        "trunk_b": "leaf_b1,leaf_b2",
        "leaf_a1": "node[1-8]",
        "leaf_a2": "node[9-16]",
        "leaf_b1": "node[17-24]",
        "leaf_b2": "node[25-32]",
    },
    "mixed": {
        "sw_root1": "sw_a,sw_b",
        "sw_a": "node[1-8]",
        "sw_b": "node[9-16]",
        "sw_c": "node[17-32]",
    },
    "rooted": {"sw_root": "sw_a,sw_b", "sw_a": "node[1-16]", "sw_b": "node[17-32]"},
}


def seed(admin: User) -> None:
    made = {f"ticket-25473-{name}": _as_yaml(switches) for name, switches in TICKET.items()}
    for name, text in (made | {"demo-campus": _campus()}).items():
        if not Topology.objects.filter(name=name).exists():
            nodes = "node[1-32]" if name in made else ""
            revision = services.import_file(by=admin, name=name, text=text, nodes=nodes)
            services.start_check(revision, by=admin, slurm_version=LEGACY_VERSION)


def _as_yaml(switches: dict[str, str]) -> str:
    text = "# Demo data\n- topology: poc\n  cluster_default: true\n  tree:\n    switches:\n"
    for name, below in switches.items():
        key = "nodes" if below.startswith("node") else "children"
        text += f"      - switch: {name}\n        {key}: {below}\n"
    return text


def _campus() -> str:
    lines = ["# Demo data: 10,000 nodes, and a lab that was added in a hurry"]
    lines += ["SwitchName=core Switches=pod[0-9]"]
    lines += ["SwitchName=lab Nodes=lab-n[001-016],n[019-020]"]
    lines += [f"SwitchName=pod{p} Switches=rack[{p * 25:03}-{p * 25 + 24:03}]" for p in range(10)]
    lines += [f"SwitchName=rack{r:03} Nodes=cn[{r * 40:04}-{r * 40 + 39:04}]" for r in range(250)]
    return "\n".join(lines) + "\n"
