/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A plan: the header, each table in turn, the units' code, and a stamp. Original addresses
 * count from the start of the file's image. build/headers.rs translates this for the analyser.
 */
#ifndef PLAN_H
#define PLAN_H

#include <stdint.h>

#define PLAN_MAGIC	0x66756873
#define ENTRY_XOR_BYTES	8

struct plan {
	uint32_t magic, span, alignment, units, fixups, rows, entries, cases;
	uint32_t makes_closures;	/* It is libffi; see closures.c. */
};

/* In the order of their addresses. One more at the end closes the last. */
struct unit {
	uint32_t original, code, first_fixup, first_row;
};

#define FIXUP_KEY	UINT32_MAX
#define FIXUP_DATA	(UINT32_MAX - 1)
#define FIXUP_ADDRESS	(UINT32_MAX - 2)

/* Four bytes that take the key, an original address, or the distance to data or to a place in a unit */
struct fixup {
	uint32_t at, unit, offset;
};

enum { BASE_UNKNOWN, BASE_SP, BASE_BP, BASE_STORED, BASE_OUTERMOST, BASE_REGISTER, BASE_LOADED };

#define ROW_RETURN_SITE	1
/* A live address is in an odd place, so the thread cannot move. */
#define ROW_PINNED	2
/* A return site that the program does not have. One of its own may have the same original address. */
#define ROW_AFTER_HOOK	4
#define ROW_BP_FROM_SP	8

/* How to unwind a unit's code from @offset on; see src/unwind.rs. */
struct row {
	uint32_t offset, original;
	int32_t frame;
	int16_t saved_bp;
	uint8_t base, flags;
	uint32_t caller;	/* in a copy that src/inline.rs has chosen, the end of the call */
	uint8_t lowered;	/* The stack pointer would natively be higher by so many words. */
	uint8_t via, index, addend;
};

/* Where an indirect branch may lead. It may be a call if this is a unit's start. */
struct entry {
	uint32_t original, unit, offset;
};

#define NO_UNIT		UINT32_MAX

/* Of a switch statement; see src/switch.rs. */
struct switch_case {
	uint32_t unit, offset;
};

#define FNV_BASIS	0xcbf29ce484222325UL
#define FNV_PRIME	0x100000001b3UL

/* The file that was analysed, with its FNV-1a checksum, and the plan's name in the cache */
struct stamp {
	uint64_t device, inode, size, seconds, nanoseconds, checksum, key;
};

#endif
