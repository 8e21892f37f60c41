# SPDX-License-Identifier: GPL-2.0-only
"""Ask a running server what it is made of."""

import re

from adelie.build.kernel import Kernel
from adelie.testbed.accelerator import cpu_model
from adelie.testbed.interface import Guest, Provenance

READ_MITIGATIONS = "cd /sys/devices/system/cpu/vulnerabilities && grep -H . *"

# Results get published, and these are a real server's addresses and disks.
_OF_THE_SITE = re.compile(r" adelie_(net|gateway|peers|port|store|grubenv)=\S*")


def parse_mitigations(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+):(.*)$", text, re.MULTILINE))


def describe(
    server: Guest,
    kernel: Kernel,
    *,
    accelerator: str,
    icount: bool = False,
    qemu_version: str = "",
    host_cpu: str = "",
) -> Provenance:
    """The keywords are what only the back end knows. With no `host_cpu`, the server is its host."""

    def ask(command: str) -> str:
        return server.run(command, check=True).stdout.strip()

    release, cpus, command_line = ask("uname -r; nproc; cat /proc/cmdline").split("\n", 2)
    cpu = cpu_model(ask("cat /proc/cpuinfo"))
    return Provenance(
        kernel=kernel.recipe.name,
        kernel_release=release,
        source_version=kernel.source_version,
        config_hash=kernel.config_hash,
        compiler=kernel.recipe.compiler.version,
        accelerator=accelerator,
        icount=icount,
        cpus=int(cpus),
        command_line=_OF_THE_SITE.sub("", command_line),
        qemu_version=qemu_version,
        guest_cpu=cpu,
        host_cpu=host_cpu or cpu,
        mitigations=parse_mitigations(ask(READ_MITIGATIONS)),
    )
