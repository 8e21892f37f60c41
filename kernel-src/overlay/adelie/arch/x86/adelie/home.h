/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_HOME_H
#define _ADELIE_HOME_H

#include "load.h"

unsigned long adelie_count_homes(void);
unsigned long adelie_draw_home(void);
int adelie_choose_place(struct adelie_module *am);
int adelie_reject(const struct adelie_load *load, unsigned int section, unsigned long offset,
		  const char *verb, const char *what, const char *reason);

#endif /* _ADELIE_HOME_H */
