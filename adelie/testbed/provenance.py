# SPDX-License-Identifier: GPL-2.0-only
"""Ask a running server what it is made of."""

from adelie.build.kernel import Kernel
from adelie.testbed.accelerator import cpu_model
from adelie.testbed.interface import Guest, Provenance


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
    flaws = ask("cd /sys/devices/system/cpu/vulnerabilities && grep . *").splitlines()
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
        command_line=command_line,
        qemu_version=qemu_version,
        guest_cpu=cpu,
        host_cpu=host_cpu or cpu,
        mitigations=dict(line.split(":", 1) for line in flaws),
    )
