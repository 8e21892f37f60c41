/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_FRAMES_H
#define _ADELIE_FRAMES_H

#include "bare.h"

int adelie_check_frame(struct adelie_site *site, struct adelie_bare *bare);

#endif /* _ADELIE_FRAMES_H */
