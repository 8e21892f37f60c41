/* SPDX-License-Identifier: GPL-2.0-only */
/* How the launcher and the runtime start each other. build/headers.rs translates this for the launcher. */
#ifndef LAUNCH_H
#define LAUNCH_H

/* The command line that the runtime gives the launcher, as far as its "--" */
enum { WORD_LAUNCHER, WORD_MODE, WORD_CACHE, WORD_PERIOD_MS, WORD_FLAGS, WORD_STATE, WORD_LIBRARIES };

/* WORD_MODE. The runtime has a program started, or a library analysed. */
#define MODE_NEXT		"--runtime-next"
#define MODE_PLAN		"--runtime-plan"

/* The letters of WORD_FLAGS */
#define FLAG_STATS		's'
#define FLAG_BACKTRACE		'b'
#define FLAG_UNENCRYPTED	'u'

/* The runtime's last environment variable */
#define VARIABLE		"ADELIE_SHUFFLE="
/* With a number, the path of a file that is passed as a descriptor */
#define LINKS			"/proc/self/fd/"
/* Out of the program's way, but in the table that a process starts with */
#define HIGH_DESCRIPTOR		60
/* The exit status */
#define REFUSED			126

#endif
