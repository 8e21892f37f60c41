/* SPDX-License-Identifier: GPL-2.0-only */
/* adelie_traced's own. The test turns their relocations into late ones. */
extern long traced_base;
long traced_inner_part(long base);

/* So that the build accepts them */
asm(".weak traced_base, traced_inner_part");
