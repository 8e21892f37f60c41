// SPDX-License-Identifier: GPL-2.0-only
// One round: arithmetic, calls, objects, strings, JSON and exceptions.

function primes(limit) {
    var composite = new Uint8Array(limit + 1), count = 0;
    for (var n = 2; n <= limit; n++) {
        if (!composite[n]) {
            count++;
            for (var multiple = 2 * n; multiple <= limit; multiple += n) composite[multiple] = 1;
        }
    }
    return count;
}

function tree(depth) {
    return depth ? { left: tree(depth - 1), right: tree(depth - 1) } : {};
}

function nodes(node) {
    return node.left ? 1 + nodes(node.left) + nodes(node.right) : 1;
}

function words(count) {
    var list = [], seen = {};
    for (var i = 1; i <= count; i++) list.push("w" + (i * 7919 % 10007).toString(16));
    list.sort().join(" ").match(/\w+/g).forEach(function (word) { seen[word] = true; });
    return Object.keys(seen).length;
}

function failures(count) {
    var failed = 0;
    for (var i = 0; i < count; i++) {
        try {
            if (i % 3 === 0) throw new RangeError(i);
        } catch (error) {
            failed++;
        }
    }
    return failed;
}

print(primes(100000), nodes(JSON.parse(JSON.stringify(tree(14)))), words(5000), failures(10000));
