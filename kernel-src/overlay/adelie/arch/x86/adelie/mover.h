/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _ADELIE_MOVER_H
#define _ADELIE_MOVER_H

/* The caller keeps these from running at the same time. */
int adelie_start_mover(void);
void adelie_nudge_mover(void);
void adelie_stop_mover(void);

#endif /* _ADELIE_MOVER_H */
