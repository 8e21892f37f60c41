# SPDX-License-Identifier: GPL-2.0-only
"""Debian's own servers and tools do real work at 5 ms, and give their native results."""

import re

import pytest

pytestmark = [pytest.mark.shuffled, pytest.mark.slow]

NGINX = """openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert 2>log
seq 9999 >page; chmod -R a+rX .; url=https://127.0.0.1:8443/page
echo "pid $PWD/pid; error_log $PWD/errors; worker_processes 2; events {} http { access_log off;
    server { listen 127.0.0.1:8443 ssl; ssl_certificate $PWD/cert; ssl_certificate_key $PWD/key;
    gzip on; gzip_types *; location ~ ^/p(.*)e$ { root $PWD; } } }" >conf
$RUN nginx -c $PWD/conf
load() { ab -q -c 8 "$@" $url | grep -E '^(Complete|Failed|Non-2xx|HTML)'; }
load -n 1000; kill -HUP $(<pid); sleep 1; load -n 20000 -k
curl -sk --compressed $url | cmp - page
kill -QUIT $(<pid); while [ -e pid ]; do sleep 0.1; done; sleep 1; cat errors"""
MARIADB = """chmod 777 .
mariadb-install-db --no-defaults --user=mysql --datadir=$PWD/data &>log
$RUN mariadbd --no-defaults --user=mysql --datadir=$PWD/data --socket=$PWD/socket 2>log &
sql() { mariadb -S socket -BNe "$1"; }
until sql 'create database sbtest' 2>/dev/null; do kill -0 $!; sleep 0.5; done
load() { sysbench oltp_read_write --mysql-user=root --mysql-socket=socket --rand-seed=1 "$@"; }
load prepare >/dev/null
load --events=300 --time=0 run | grep -o 'transactions: *[0-9]*'
sql 'checksum table sbtest.sbtest1'
load --threads=8 --events=2000 --time=0 run | grep -o 'transactions: *[0-9]*'
sql 'check table sbtest.sbtest1; select count(*) from sbtest.sbtest1; shutdown'; wait $!"""
SPIDERMONKEY = r"""$RUN /usr/lib/x86_64-linux-gnu/mozjs-128/js128 --no-jit-backend -e '
let map = new Map, sum = 0n;
for (let i = 0; i < 100000; i++) {
    map.set(i % 997, JSON.parse(JSON.stringify({ i, text: "x".repeat(i % 50) + i })));
    try { null.x; }
    catch (e) { sum += BigInt(/x*(\d+)/.exec(map.get(i % 997).text)[1]) ** 3n; }
}
gc(); print(sum, new Intl.NumberFormat("de").format(1e6), [...map.keys()].sort()[500]);'"""
OPENSSL = """seq 2000000 >data; key=$(printf %064d 7)
for name in md5 sha1 sha256 sha512 sha3-256 blake2b512 sm3; do $RUN openssl dgst -$name data; done
for name in aes-256-cbc aes-256-ctr camellia-256-cbc chacha20; do
    $RUN openssl enc -$name -K $key -iv ${key:32} -in data | md5sum
done
printf abc | $RUN openssl sha256 -r | grep ^ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61
$RUN openssl speed -testmode >/dev/null 2>&1
for name in '-evp aes-128-gcm' '-evp chacha20-poly1305' sha256 sha512 rsa2048 ecdsap256; do
    $RUN openssl speed -seconds 1 -bytes 16384 $name >/dev/null 2>&1
done"""
GNUPG = """seq 2000000 >data; export GNUPGHOME=$PWD
for name in sha1 sha256 sha512; do $RUN gpg -q --print-md $name data; done
for name in aes256 camellia256 twofish cast5; do
    gpg="gpg -q --batch --passphrase x --no-symkey-cache --no-autostart --allow-old-cipher-algos"
    $RUN $gpg -z 0 --s2k-count 65536 --cipher-algo $name -c <data | $RUN $gpg -d | cmp - data
done"""
GIT = """export GIT_{AUTHOR,COMMITTER}_{NAME=a,EMAIL=a@example.org,DATE='@1000000000 +0000'}
cp -r /usr/include/linux .
$RUN bash -eo pipefail -c 'git init -q -b main . && git add . && git commit -qm one
    git checkout -qb other
    sed -i s/struct/union/ linux/[a-m]*.h && git commit -qam two && git checkout -q main
    sed -i s/define/DEFINE/ linux/[n-z]*.h && git commit -qam three && git rebase -q other
    git gc -q --aggressive && git fsck
    git clone -q --no-local . copy && git -C copy log -p | md5sum
    git grep -cE "^\\s+union" | md5sum; git blame linux/bpf.h | md5sum'"""
BASH = """$RUN bash -c 'declare -A seen; fib() { (( $1 < 2 )) && r=$1 && return; local a
    fib $(($1 - 1)); a=$r; fib $(($1 - 2)); r=$((a + r)); }; fib 20; echo $r
    for file in /usr/include/linux/a*.h; do
        while read -ra words; do for w in "${words[@]}"; do seen[x${w,,}]=1; done; done <$file
        (eval "if") 2>/dev/null || seen[$(basename $file)]=1
    done; echo ${#seen[@]}'"""
PERL = r"""$RUN perl -MDigest::SHA=sha1_hex -MStorable=dclone -Mthreads -MPod::Text -MEncode -e '
    print $_->join, "\n" for map { threads->create(sub { my %seen;
        for my $name (glob "/usr/include/linux/$_[0]*.h") { open my $file, $name;
            eval { $seen{lc $_}++ for /(\w+)/g; die "no" } while <$file> }
        sha1_hex(sort keys %{ dclone \%seen }) }, $_) } "a" .. "h";
    my $parser = Pod::Text->new; $parser->output_string(\my $text);
    $parser->parse_file($INC{"Encode.pm"});
    print sha1_hex(encode "shiftjis", $text), "\n"'"""
SQLITE = """$RUN sqlite3 file "create table t as select value n, printf('%x', value * value) s
    from generate_series(1, 300000); create index i on t(s);
    create virtual table f using fts5(s); insert into f select s from t limit 50000;
    select count(*), sum(a.n) from t a join t b on b.s = substr(a.s, 2);
    select count(*) from f('a*'); vacuum; pragma integrity_check" .sha3sum"""
WORK = {name: script for name, script in dict(globals()).items() if name.isupper()}

# Debian's own interpreter is not position-independent, but its library is the same build.
PYTHON = """echo '#include <Python.h>
int main(int argc, char **argv) { return Py_BytesMain(argc, argv); }' |
    gcc -s -xc - -I/usr/include/python3.13 -lpython3.13 -o /usr/bin/python3-pie"""
MODULES = """abc argparse array ast asyncgen atexit base64 baseexception bigaddrspace binascii binop
    bisect bool buffer builtin bytes bz2 calendar call class cmath code codecencodings_jp codeop
    collections colorsys compare complex configparser context contextlib copy coroutines csv ctypes
    dataclasses dbm decimal decorators defaultdict deque descr dict dictviews difflib dis dynamic
    enum enumerate epoll errno exception_group exceptions fcntl file fileio float fnmatch fork1
    format fractions frame fstring funcattrs functools generators genexps getopt glob grammar grp
    gzip hash hashlib heapq hmac html int ipaddress iter itertools json keyword list locale long
    marshal math memoryio memoryview mmap opcodes operator ordered_dict patma pickle poll posix
    pow property pty pwd pyexpat queue random range re select set slice sort sqlite3 ssl string
    struct super symtable syntax tempfile textwrap thread threadsignals time tuple types
    unicodedata unpack uuid weakref with xml_etree yield_from zlib"""


@pytest.mark.parametrize("name", WORK)
def test_it_gives_its_native_result(debian, name):
    print(debian.as_native(WORK[name]))


def test_cpythons_regression_suite(debian):
    debian.sh(PYTHON)
    names = [f"test_{name}" for name in MODULES.split()]

    def outcomes(run):
        script = f"cd /tmp; {run} python3-pie -m test -v --timeout 900 {' '.join(names)} || :"
        said = debian.sh(script)
        print(said[said.rindex("== Tests result") :])
        return set(re.findall(r"^(?:FAIL|ERROR): \S+ \((\S+)\)", said, re.M)), said

    (native, _), (shuffled, said) = outcomes(""), outcomes(debian.shuffle)
    print(debian.said())
    assert f"Total test files: run={len(names)}/{len(names)}" in said
    # It allows the process 20 ms of CPU time during a sleep, and the shuffling thread's counts.
    assert shuffled - native <= {"test.test_time.TimeTestCase.test_process_time"}
