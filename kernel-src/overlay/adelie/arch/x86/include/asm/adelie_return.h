/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Encrypted return addresses. The build includes this in every C file of a
 * movable module, before anything else.
 *
 * While such a function runs, its return address is XORed with the key of the
 * generation that it runs in. A key starts with the bits 10, and a kernel
 * address with 11, so ciphertext starts with 01. That tells it from plaintext,
 * and makes a return to either a fault if the key is not applied exactly twice.
 */
#ifndef _ASM_X86_ADELIE_RETURN_H
#define _ASM_X86_ADELIE_RETURN_H

/* The plugin refers to it as a weak symbol, which the loader defines. */
#define ADELIE_KEY_SYMBOL		"__adelie_key"

#define adelie_make_key(random)		((random) >> 2 | 1UL << 63)
#define adelie_is_ciphertext(word)	((word) >> 62 == 1)

#define ADELIE_PLT_SECTION	".text..adelie_plt"

#ifdef __ADELIE_MOVABLE

/* Without a name of its own, the PLT would go by that of whichever function was drawn last. */
asm(".pushsection " ADELIE_PLT_SECTION ", \"ax\"\n"
	".weak adelie_plt\n"
	"adelie_plt: int3\n"
	".popsection");

#define __builtin_return_address(level)						\
({										\
	unsigned long __ret_ip = (unsigned long)__builtin_return_address(level);\
										\
	if (adelie_is_ciphertext(__ret_ip))					\
		__asm__("xorq " ADELIE_KEY_SYMBOL "(%%rip), %0" : "+r" (__ret_ip));	\
	(void *)__ret_ip;							\
})
#endif

#endif /* _ASM_X86_ADELIE_RETURN_H */
