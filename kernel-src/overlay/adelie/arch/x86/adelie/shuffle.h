/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_SHUFFLE_H
#define _ADELIE_SHUFFLE_H

#include "load.h"

int adelie_shuffle_deck(struct adelie_deck *deck, unsigned int size);
int adelie_shuffle_text(struct module *mod, struct adelie_module *am);
void adelie_fill_gaps(const struct adelie_load *load);

static inline unsigned int adelie_deal(struct adelie_deck *deck)
{
	const unsigned int next = deck->dealt++;

	return next < deck->size ? deck->cards[next] : next;
}

#endif /* _ADELIE_SHUFFLE_H */
