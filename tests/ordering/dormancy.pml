/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One module that becomes dormant and is woken: dormancy.c, and the mover's sleep in move.c.
 *
 * Each step that decides something is a locked instruction or follows a barrier, so this has no
 * store buffers. Nor has it CPU hotplug, or changes to the list of modules. Each NO_ macro takes one safeguard out.
 */
#define CALLERS		2
#define GENS		6
#define NONE		255

#define SPARE		0
#define ASIDE		1
#define OPEN		2
#define CLOSED		3	/* and mapped */
byte state[GENS] = { 2, 0, 0, 0, 0, 0 };
byte inside[GENS];
bool used[GENS], woken[GENS], retired[GENS];

byte way, aside[2] = NONE, adopting;
bool dormant, awake = true, locked, asleep, nested, interrupts_off[CALLERS];

#define ANY(flags)	(flags[0] || flags[1] || flags[2] || flags[3] || flags[4] || flags[5])
#define HAS_WORK	(awake || ANY(woken) || ANY(retired))

inline wake()
{
	do
	:: atomic { !dormant -> break }
	:: atomic { dormant -> seen = way }
		if
		:: atomic { aside[0] != NONE -> g = aside[0]; aside[0] = NONE }
#ifndef NO_SECOND
		:: atomic { aside[0] == NONE && hurried && aside[1] != NONE -> g = aside[1]; aside[1] = NONE }
#endif
		:: atomic { !dormant -> break }
		fi;
		state[g] = OPEN;
		atomic {
			if
			:: dormant && way == seen -> way = g; dormant = false
			:: else -> state[g] = CLOSED
			fi
		}
		woken[g] = true;
		asleep = false
	od
}

active [CALLERS] proctype caller() provided (_pid == 1 || !nested)
{
	byte g, seen;
	bool hurried;

	/* The second may have interrupted the first's waking, which then stands still. */
	if
	:: atomic { _pid == 1 && interrupts_off[0] -> hurried = true; nested = true }
	:: skip
	fi;

	g = way;
	do
	:: atomic { inside[g]++; used[g] = true }
		if
		:: state[g] == OPEN -> break
		:: else ->
			atomic { inside[g]--; interrupts_off[_pid] = true }
			wake();
			atomic { g = way; seen = 0; interrupts_off[_pid] = false }
		fi
	od;

	atomic { assert(state[g] >= OPEN); inside[g]--; g = 0; nested = nested && !hurried; hurried = false }
}

inline adopt()
{
	atomic {
		for (i : 0 .. GENS - 1) {
			if
			:: woken[i] && i == way && !dormant -> adopting = 1 + i
			:: woken[i] && (i != way || dormant) -> retired[i] = true
			:: else
			fi;
			woken[i] = false
		}
		i = 0
	}
	atomic {
		if
		:: adopting ->
			for (i : 0 .. 1) {
				if
				:: aside[i] != NONE -> state[aside[i]] = SPARE; aside[i] = NONE
				:: else
				fi
			}
#ifndef NO_FIRST_MOVE
			used[adopting - 1] = true;
#endif
			awake = true;
#ifndef NO_ANNOUNCEMENT
			asleep = false;
#endif
			adopting = 0
		:: else
		fi;
		i = 0
	}
}

inline take_spare(kind)
{
	for (i : 0 .. GENS - 1) {
		if
		:: state[i] == SPARE -> break
		:: else
		fi
	}
	state[i] = kind;
	used[i] = false
}

#define HAS_SPARES	((state[0] == SPARE) + (state[1] == SPARE) + (state[2] == SPARE) + \
			 (state[3] == SPARE) + (state[4] == SPARE) + (state[5] == SPARE) >= 2)

active proctype mover()
{
	byte i, old, g, seen;
	bool hurried, put_to_sleep;

	do
	:: atomic { asleep = !HAS_WORK }
end_wait:	!asleep;
		atomic { !locked -> locked = true }
		adopt();

		if
		:: atomic { awake && HAS_SPARES && !used[way] && !inside[way] && !ANY(retired) -> old = way }
			atomic { take_spare(ASIDE); aside[0] = i; take_spare(ASIDE); aside[1] = i; i = 0 }
			dormant = true;
			atomic { state[old] = CLOSED; retired[old] = true; awake = false; put_to_sleep = true }
		:: atomic { awake && HAS_SPARES && (used[way] || inside[way] || ANY(retired)) ->
			old = way; take_spare(OPEN); way = i; i = 0 }
			atomic { state[old] = CLOSED; retired[old] = true }
		:: else
		fi;

		/* The barrier */
		!interrupts_off[0];
		!interrupts_off[1];

		atomic {
			for (i : 0 .. GENS - 1) {
				if
				:: retired[i] && !inside[i] -> retired[i] = false; state[i] = SPARE; used[i] = false
				:: else
				fi
			}
			i = 0
		}
#ifndef NO_WAKING_FOR_LATE_CALLS
		if
		:: put_to_sleep && ANY(retired) -> wake()
		:: else
		fi;
#endif
		/* Or a sleeper could keep its old address for ever */
		assert(!(put_to_sleep && ANY(retired) && dormant));
		atomic { put_to_sleep = false; old = 0; g = 0; seen = 0; locked = false }
	od
}

/* Reading the statistics adopts too. */
active proctype reader()
{
	byte i;

	atomic { !locked -> locked = true }
	adopt();
	locked = false
}

/* When nothing can happen any more, no address may be left. */
active proctype judge()
{
	timeout -> assert(dormant && !ANY(retired) && !interrupts_off[0] && !interrupts_off[1])
}
