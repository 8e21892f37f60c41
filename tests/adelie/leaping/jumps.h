/* SPDX-License-Identifier: GPL-2.0-only */
struct place {
	long words[8];
};

int setjmp(struct place *place) __attribute__((returns_twice));
void longjmp(struct place *place, int value);
long add_aligned(long a, long b);
