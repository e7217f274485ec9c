"""Builds a Debian 12 guest with a worker in it, and boots it to run `checks`. Needs root."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from drills.cgroups.checks import BOOT_OPTION, PASSED, PREFIX

CHECKOUT = Path(__file__).parents[2]
PACKAGES = "systemd,systemd-sysv,dbus,udev,kmod,linux-image-cloud-amd64,python3,procps,openmpi-bin"
SOURCES = ("shunter", "scheduler", "topology", "core", "drills")
TIMEOUT_S = 1800
COMMAND = "#!/opt/shunter/bin/python\nfrom shunter.cli import main\nmain()\n"
CHECKS_UNIT = """\
[Unit]
After=basic.target
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
ExecStart=/opt/shunter/bin/python -u -m drills.cgroups.checks
StandardOutput=tty
TTYPath=/dev/ttyS0
"""
# Two NUMA nodes, each of one core with two hyperthreads. It is emulated, and has no network card.
MACHINE = """
    -accel tcg -cpu Nehalem -smp 4,sockets=2,cores=1,threads=2 -m 2G -nic none -no-reboot
    -object memory-backend-ram,id=m0,size=1G -numa node,memdev=m0,cpus=0-1
    -object memory-backend-ram,id=m1,size=1G -numa node,memdev=m1,cpus=2-3
    -display none -monitor none -serial stdio
"""
KERNEL_OPTIONS = f"root=/dev/vda rw console=ttyS0 quiet {BOOT_OPTION}"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def install_system(root: Path) -> None:
    """Install Debian and Shunter's requirements, unless an earlier run has."""
    if not (root / "vmlinuz").exists():
        run("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", root)
    if not (site_packages(root) / "msgspec").exists():
        run("chroot", root, "/usr/bin/python3", "-m", "venv", "--without-pip", "/opt/shunter")
        for_the_guest = ["--python-version=3.11", "--only-binary=:all:", "--no-deps"]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", *for_the_guest]
        run(*pip, "--target", site_packages(root), "-r", CHECKOUT / "requirements.txt")


def install_shunter(root: Path) -> None:
    for name in SOURCES:
        shutil.rmtree(site_packages(root) / name, ignore_errors=True)
        shutil.copytree(CHECKOUT / name, site_packages(root) / name)
    (root / "opt/shunter/bin/shunter").write_text(COMMAND)
    (root / "opt/shunter/bin/shunter").chmod(0o755)
    for unit in CHECKOUT.glob("deploy/*.service"):
        shutil.copy(unit, root / "etc/systemd/system")
    (root / "etc/systemd/system/checks.service").write_text(CHECKS_UNIT)


def site_packages(root: Path) -> Path:
    return root / "opt/shunter/lib/python3.11/site-packages"


def boot(root: Path, disk: Path, log: Path) -> None:
    disk.unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "3G")
    command: list[str | Path] = ["qemu-system-x86_64", *MACHINE.split()]
    command += ["-kernel", root / "vmlinuz", "-initrd", root / "initrd.img"]
    command += ["-append", KERNEL_OPTIONS, "-drive", f"file={disk},format=raw,if=virtio"]
    with log.open("w") as console:
        subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=console, timeout=TIMEOUT_S, check=True
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m drills.cgroups", description=__doc__)
    parser.add_argument("folder", type=Path, help="For the guest, about 3 GB. It can be reused.")
    folder = parser.parse_args().folder.absolute()
    root, log = folder / "root", folder / "console.log"
    root.mkdir(parents=True, exist_ok=True)
    install_system(root)
    install_shunter(root)
    print(f"Booting. The console goes to {log}.", flush=True)
    boot(root, folder / "disk.img", log)
    lines = log.read_text(errors="replace").splitlines()
    results = [line.partition(PREFIX)[2] for line in lines if PREFIX in line]
    print(*results, sep="\n")
    return PASSED not in results


sys.exit(main())
