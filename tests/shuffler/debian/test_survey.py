# SPDX-License-Identifier: GPL-2.0-only
"""Every program that is installed is checked, and says what it says natively."""

import re

import pytest

from adelie.defences.shuffler.build import build_shuffler

pytestmark = [pytest.mark.shuffled, pytest.mark.slow]

LEFT_OUT = ("is not position-independent", "is set-user-ID")
# An option counts if it has one answer, and a good one, in two native runs.
COMPARE = r"""ask() {
    timeout 20 setsid -w "$@" </dev/null >/tmp/out 2>&1; echo $?; md5sum </tmp/out
}
for program; do
    for option in --version --help; do
        native=$(ask $program $option)
        [[ $native == 0* && $native == $(ask $program $option) ]] || continue
        [[ $native == $(ask $RUN $program $option) ]] && echo same $program ||
            echo differs $program
        continue 2
    done
    [[ $(ask $program --version | head -1) == $(ask $RUN $program --version | head -1) ]] ||
        echo differs $program
done"""
NOT_RUN = {"/usr/sbin/killall5"}  # It ignores its options.


def test_nearly_all_are_accepted_and_none_differs(debian):
    survey = debian.system.run(build_shuffler(), "--survey", "/usr/bin", "/usr/sbin")
    print(survey)
    accepted = int(re.search(r"^(\d+) of \d+ programs", survey, re.M)[1])
    causes = re.findall(r"^(\d+)\t(.*)", survey, re.M)
    refused = sum(int(n) for n, cause in causes if not any(each in cause for each in LEFT_OUT))
    assert accepted + refused >= 500
    assert accepted >= 0.97 * (accepted + refused)

    listing = "find /usr/bin /usr/sbin -type f -executable -exec file {} + | grep -a ':  *ELF'"
    programs = {line.split(":")[0] for line in debian.sh(listing).splitlines()}
    programs -= {*re.findall(r"^\t(.*)", survey, re.M), *NOT_RUN}
    shuffle = debian.shuffle.replace(" --stats", "")
    script = f"cd /tmp; RUN='{shuffle}'; {COMPARE}"
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "bash", "-c"]
    lines = debian.system.run(*nobody, script, "bash", *sorted(programs)).splitlines()
    print(f"{len(programs)} were run, and {len(lines)} have an answer")
    assert [line for line in lines if not line.startswith("same")] == []
    assert len(lines) > len(programs) / 2
    assert debian.said()[1] == ""
