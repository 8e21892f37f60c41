# SPDX-License-Identifier: GPL-2.0-only
# perl rounds.pl N: arithmetic, calls, hashes, strings and exceptions, N times.

sub primes {
    my ($limit, $count, @composite) = @_;
    for my $n (2 .. $limit) {
        next if $composite[$n];
        $count++;
        for (my $multiple = 2 * $n; $multiple <= $limit; $multiple += $n) {
            $composite[$multiple] = 1;
        }
    }
    return $count;
}

sub tree {
    my ($depth) = @_;
    return $depth ? { left => tree($depth - 1), right => tree($depth - 1) } : {};
}

sub nodes {
    my ($node) = @_;
    return %$node ? 1 + nodes($node->{left}) + nodes($node->{right}) : 1;
}

sub words {
    my $text = join " ", sort map { sprintf "w%x", $_ * 7919 % 10007 } 1 .. $_[0];
    my %seen;
    $seen{$_} = 1 for $text =~ /\w+/g;
    return scalar keys %seen;
}

sub failures {
    return scalar grep { !eval { $_ % 3 or die "no\n" } } 1 .. $_[0];
}

print join(" ", primes(200000), nodes(tree(14)), words(30000), failures(30000)), "\n" for 1 .. shift;
