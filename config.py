# SPDX-License-Identifier: GPL-2.0-only
"""The one file to edit. Every name is optional; docs/configuration.md describes them all."""

# Experiments

TESTS_TO_RUN = [
    "MODSIZE",  # Figure 5a
    "DD",  # Figure 5b
    "FILEIO",  # Figure 5c
    "KERNBENCH",  # Figure 5d
    "NVME",  # Figure 6
    "MYSQL",  # Figure 7
    "APACHE",  # Figure 8
    "IOCTL",  # Figure 9
    "GADGETS",  # Figure 10 and Table 2
    "SCALE",  # Section 5.4
    "EXPOSURE",  # Section 6
    "LEAKS",  # What one leaked address gives away, under each defence
    "LOADING",  # The cost of shuffling a module
    "MOVE",  # The cost of one move
    "NEARCALL",  # The cost of a call and of a move, with a return thunk
    "NEARMOVE",
    "IDLE",  # The cost of idle modules, and to idle CPUs
    "XEN",  # A moving driver in Xen's Dom0; builds one more kernel
    "FLARE",  # Figures 8 and 9 of the FLARE paper, and its costs
    "BOOT",  # Figures 3 to 6 and 9 of the in-monitor KASLR paper
    "SYSCALLS",  # Its Figure 10
    "IMAGES",  # Its Table 1
    "SPLIT",  # Table 2 and Figures 3 and 4 of the Split Kernel paper; builds three more kernels
    "SELFTESTS",  # Linux's own tests on those kernels
    "SHUFFLER",  # Figures 5 to 11 of the Shuffler paper; needs an idle host
    "NGINX",  # Its Figure 9, with more repeats
    "UPKEEP",  # What it costs a shuffled program to start, and to sit idle
    "ENTROPY",  # Its Section 6.1
    "CONTROL",  # Whether this machine's timings can show a slowdown
    "PRICES",  # What the model's events cost on this CPU; runs with any test that is modelled
    "VALIDATE",  # Whether the model tells the cost of a native workload
]

# False: small sizes, for a first look. True: the paper's sizes.
FULL = False

# How often the drivers move, in milliseconds. Each period is one variant.
PERIODS_MS = [20, 5, 1]

# None leaves each of these to FULL.
REPEATS = None  # Samples of each variant, such as 10
NUM_REQ = None  # Requests in one Apache sample, such as 10000
CONCURRENCY = None  # Simultaneous requests and connections, such as [20, 100]
FILE_SIZES = None  # Bytes served, such as [512, 8192]
CENSUS_SAMPLE = None  # Debian modules whose gadgets are counted, such as 510; 0 for the guests' own

# Kernels

# A Linux 6.12.y tree or tarball. None is Debian's linux-source-6.12.
KERNEL_SOURCE = None

# To protect another driver, build it as a module and name it:
#   EXTRA_KCONFIG = ["CONFIG_IGB=m"]
#   MOVABLE_MODULES = ["igb"]  # or "all"
EXTRA_KCONFIG = []
MOVABLE_MODULES = []

# Guests

SERVER_CPUS = 2
SERVER_MEMORY_MIB = None  # None is 512 for each CPU, and at least 1024

# "kvm", "tcg" (emulation), or "auto": KVM if a trial boot works.
ACCELERATOR = "auto"

# Where to measure: "vagrant", "hosts", "qemu", or "auto" for the first of these that is there.
TESTBED = "auto"

# Real hosts. The server is rebooted many times: read docs/hardware.md first.

HOSTNAME = None  # The server, as ssh takes it, such as "root@192.0.2.7"
ETH_NAME = None  # The server's interface that the load goes through, such as "enp3s0"
CLIENT_HOSTNAME = None  # The machine that makes the load
HOST_FOLDER = None  # The one folder that is written to on both, such as "/srv/adelie"
SSH_OPTIONS = []  # Such as ["-i", "/home/me/.ssh/lab"]
REBOOT_TIMEOUT_S = 600

# True lets the server boot with fewer CPU mitigations than its own system has.
WEAKEN_SERVER = False
