# SPDX-License-Identifier: GPL-2.0-only
"""Every program that is installed is checked, and says what it says natively."""

import re

import pytest

pytestmark = [pytest.mark.shuffled, pytest.mark.slow]

LEFT_OUT = ("is not position-independent", "is set-user-ID")
# An option counts if it has one answer, and a good one, in two native runs. They come before
# and after the shuffled one, since an answer may have the time in it.
# The lines are sorted, since the children of groff print theirs at the same time.
COMPARE = r"""ask() {
    timeout 20 setsid -w "$@" </dev/null >/tmp/out 2>&1; echo $?; sort /tmp/out | md5sum
}
for program; do
    for option in --version --help; do
        native=$(ask $program $option)
        [[ $native == 0* ]] || continue
        shuffled=$(ask $RUN $program $option)
        [[ $native == $(ask $program $option) ]] || continue
        [[ $native == $shuffled ]] && echo same $program || echo differs $program
        continue 2
    done
    [[ $(ask $program --version | head -1) == $(ask $RUN $program --version | head -1) ]] ||
        echo differs $program
done"""
NOT_RUN = {"/usr/sbin/killall5"}  # It ignores its options.


def test_nearly_all_are_accepted_and_none_differs(debian):
    survey = debian.sh("adelie-shuffle --survey /usr/bin /usr/sbin")
    print(survey)
    accepted = int(re.search(r"^(\d+) of \d+ programs", survey, re.M)[1])
    causes = re.findall(r"^(\d+)\t(.*)", survey, re.M)
    refused = sum(int(n) for n, cause in causes if not any(each in cause for each in LEFT_OUT))
    assert accepted + refused >= 500
    assert accepted >= 0.97 * (accepted + refused)

    listing = "find /usr/bin /usr/sbin -type f -executable -exec file {} + | grep -a ':  *ELF'"
    programs = {line.split(":")[0] for line in debian.sh(listing).splitlines()}
    programs -= {*re.findall(r"^\t(.*)", survey, re.M), *NOT_RUN}
    debian.sh("adelie-shuffle --check true")  # Only root can store the runtime's own analysis.
    shuffle = debian.shuffle.replace(" --stats", "")
    script = f"cd /tmp; RUN='{shuffle}'; {COMPARE}"
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "bash", "-c"]
    lines = debian.system.run(*nobody, script, "bash", *sorted(programs)).splitlines()
    print(f"{len(programs)} were run, and {len(lines)} have an answer")
    differing = [line for line in lines if not line.startswith("same")]
    messages = debian.said()[1]
    print(*differing, messages, sep="\n")
    assert (differing, messages) == ([], "")
    assert len(lines) > len(programs) / 2
