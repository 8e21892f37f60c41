/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_FRAMES_H
#define _ADELIE_FRAMES_H

struct adelie_site;

int adelie_check_frame(struct adelie_site *site);

#endif /* _ADELIE_FRAMES_H */
