/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the plugin tells the loader about a module's C code. Both include this.
 *
 * The notes are an array in one section, which is read from the file and not
 * loaded. Each is:
 *
 *	.quad	symbol		by a relocation, so that it survives strip
 *	.long	kind, flags
 *	.long	size		bytes of code
 *	.long	stack_bytes	of arguments
 *
 * The loader takes code that no note covers for assembly.
 */
#ifndef ADELIE_NOTES_H
#define ADELIE_NOTES_H

#define ADELIE_NOTES_SECTION	".adelie.notes"

#ifndef __ASSEMBLY__
enum adelie_note_kind {
	/* No symbol. The object was built to move. */
	ADELIE_NOTE_MOVABLE,
	/* The symbol starts a function, or the unlikely half of one. */
	ADELIE_NOTE_FUNCTION,
	ADELIE_NOTE_COLD_PART,

	/*
	 * Uses of an address that a wrapper cannot stand in for, if the symbol
	 * turns out to have one. Code reads there or computes with it; hands
	 * it on as a number or as data; or passes it many arguments.
	 */
	ADELIE_NOTE_INSPECTED,
	ADELIE_NOTE_ESCAPES,
	ADELIE_NOTE_OVERFED,

	/* The symbol does the first or the last of those to a function that has no name. */
	ADELIE_NOTE_INSPECTS,
	ADELIE_NOTE_OVERFEEDS,
};
#endif

/* The flags of a function, and of its unlikely half */
#define ADELIE_ENCRYPTS		1
/* It takes or keeps more than the kernel's calling convention says, or is variadic. */
#define ADELIE_OWN_CONVENTION	2
/* It uses __builtin_return_address(). */
#define ADELIE_ASKS_FOR_CALLER	4
/* It has alloca() or an array of variable length. */
#define ADELIE_GROWS_FRAME	8
/* It can end by jumping to another function. */
#define ADELIE_TAIL_CALLS	16
/* It takes the address of a label, to say where it is, and has no computed goto. */
#define ADELIE_NAMES_LABELS	32

/*
 * The words of stack arguments that reach a function with a convention of its
 * own. i915 passes over 40 to a variadic function, and emu10k1 over 50.
 */
#define ADELIE_GUESSED_WORDS	64

/* THREAD_SIZE, which the plugin cannot see */
#define ADELIE_STACK_BYTES	16384

#endif /* ADELIE_NOTES_H */
