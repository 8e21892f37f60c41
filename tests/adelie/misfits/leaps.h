/* SPDX-License-Identifier: GPL-2.0-only */
int remember(long *place) __attribute__((returns_twice));
void resume(long *place);
