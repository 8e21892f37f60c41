/* SPDX-License-Identifier: GPL-2.0-only */
/* adelie_traced's own. The test turns their relocations into late ones. */
extern long traced_base __weak;
long traced_inner_part(long base) __weak;
