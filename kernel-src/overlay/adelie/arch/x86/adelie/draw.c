// SPDX-License-Identifier: GPL-2.0-only
/*
 * The random numbers of a round: SipHash of a count, under a key from the CRNG.
 *
 * get_random_u64() for each would be a tenth of a move. Whoever reads the key
 * can foresee the rest of its few draws, as one who reads the CRNG's can foresee
 * a minute's.
 */
#include <linux/random.h>
#include <linux/siphash.h>

#include "draw.h"

#define DRAWS_PER_KEY	64

static siphash_key_t draw_key;
static u64 draws;

u64 adelie_draw(void)
{
	if (!(draws % DRAWS_PER_KEY))
		draw_key = (siphash_key_t){ { get_random_u64(), get_random_u64() } };
	return siphash_1u32(draws++, &draw_key);
}
