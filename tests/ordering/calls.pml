/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Calls against moves, on CPUs with store buffers: trampoline.S, generation.c, cpus.c and pool.c.
 *
 * Tasks can be interrupted, preempted or migrated between any two instructions. With IDLE, a CPU
 * can go idle at any time, and an NMI can come while it catches up. Each NO_ macro takes one
 * safeguard out. dormancy.pml has dormant modules. CPU hotplug, the migration of sleepers, and
 * the stacks that a pool has beside its slot are in neither.
 */
#define MOVER		CPUS
#define DEPTH		3
#define NONE		255

/* Memory */
#define WAY		0
#define LIMIT(g)	(1 + g)
#define ROUND		3
#define FLUSH		4
#define CALLS(c, g)	(5 + 4 * c + g)
#define DONE(c)		(7 + 4 * c)
#define SLOT(c)		(8 + 4 * c)
byte memory[5 + 4 * CPUS];

/* Only locked instructions write these, so they need no buffer. */
byte counted_back[2], pool_round[CPUS];
bool pool_taken[CPUS], unwatched[CPUS];

/* A slot */
#define EMPTY		0
#define TICKET(s)	(1 + s)
#define HANDLE(s)	(11 + s)
#define SPOILT		99
#define HAS_STACK(v)	(v != EMPTY && v < HANDLE(0))

typedef Buffer { byte used; byte at[DEPTH]; byte value[DEPTH] }
Buffer buffer[CPUS + 1];

#define HOLDS(c, i, a)	(buffer[c].used > i && buffer[c].at[i] == a)
#define LOAD(c, a)	(HOLDS(c, 2, a) -> buffer[c].value[2] : \
			(HOLDS(c, 1, a) -> buffer[c].value[1] : \
			(HOLDS(c, 0, a) -> buffer[c].value[0] : memory[a])))
#define ROOM(c)		(buffer[c].used < DEPTH)
#define DRAINED(c)	(buffer[c].used == 0)

#define store(c, a, v) \
	buffer[c].value[buffer[c].used] = v; buffer[c].at[buffer[c].used] = a; buffer[c].used++

active [CPUS + 1] proctype drain()
{
end:	do
	:: d_step {
		buffer[_pid].used > 0;
		memory[buffer[_pid].at[0]] = buffer[_pid].value[0];
		buffer[_pid].at[0] = buffer[_pid].at[1];
		buffer[_pid].value[0] = buffer[_pid].value[1];
		buffer[_pid].at[1] = buffer[_pid].at[2];
		buffer[_pid].value[1] = buffer[_pid].value[2];
		buffer[_pid].at[2] = 0;
		buffer[_pid].value[2] = 0;
		buffer[_pid].used--
	}
	od
}

/* The machine */
#define BARRIER_IPI	1
#define FLUSH_IPI	2
bool mapped[2], held[CPUS], stale[CPUS];
byte pending[CPUS], last_flush[CPUS];

/* The last flush that the mover has finished, and the first that each TLB still needs */
byte flushed, needed[CPUS];
#define IS_CURRENT(c)	(!stale[c] || needed[c] > flushed)

byte stacks, first_round[TASKS * TURNS];
bool busy[TASKS * TURNS], retired[TASKS * TURNS];

inline hold()
{
	assert(!busy[s] && !retired[s]);
	busy[s] = true
}

inline retire(s)
{
	assert(!busy[s] && !retired[s]);
	retired[s] = true
}

inline flush_if_stale()
{
	seen = LOAD(c, FLUSH);
	atomic {
		if
		:: seen != last_flush[c] -> stale[c] = false; needed[c] = 0; last_flush[c] = seen
		:: else
		fi;
		seen = 0
	}
}

inline join_round()
{
	seen = LOAD(c, ROUND);
	if
	:: atomic { seen == pool_round[c] && !pool_taken[c] -> seen = 0 }
	:: atomic {
		(seen != pool_round[c] || pool_taken[c]) && DRAINED(c);
		if
#ifndef NO_TAKEN
		:: pool_taken[c]
		:: !pool_taken[c] && HAS_STACK(memory[SLOT(c)]) -> retire(memory[SLOT(c)] - 1)
#else
		:: HAS_STACK(memory[SLOT(c)]) -> retire(memory[SLOT(c)] - 1)
#endif
		:: else
		fi;
		pool_round[c] = seen;
		pool_taken[c] = false;
		seen = 0
	}
	   atomic { ROOM(c) -> store(c, SLOT(c), EMPTY) }
	fi
}

/* What a CPU does beside its tasks, which wait while it is held */
proctype cpu(byte c)
{
	byte seen;

end:	do
	:: atomic { pending[c] -> held[c] = true }
		if
		:: pending[c] == BARRIER_IPI -> join_round()
		:: pending[c] == FLUSH_IPI -> flush_if_stale()
		fi;
		atomic { ROOM(c) -> pending[c] = 0; store(c, DONE(c), true); held[c] = false }
#ifdef IDLE
	:: atomic { DRAINED(c) -> held[c] = true; unwatched[c] = true }
end_idle:	unwatched[c] = false;
		if
		:: skip
		:: /* An NMI, which calls a module */
#ifndef NO_NMI_FLUSH
			flush_if_stale();
#endif
			assert(IS_CURRENT(c))
		fi;
#ifndef NO_CATCH_UP
		flush_if_stale();
#endif
		join_round();
		held[c] = false
#endif
	od
}

/* One instruction of a task, which may first be migrated. The scheduler has full barriers. */
#define STEP(instruction) \
	atomic { \
		if \
		:: !held[c] && ROOM(c) \
		:: CPUS > 1 && !held[0] && !held[CPUS - 1] && DRAINED(0) && DRAINED(CPUS - 1) -> \
			c = CPUS - 1 - c \
		fi; \
		instruction \
	}

/* The trampoline's xadd. A miss leaves no handle behind. */
inline take_slot()
{
	if
	:: HAS_STACK(LOAD(c, SLOT(c))) -> s = LOAD(c, SLOT(c)) - 1; hold(); store(c, SLOT(c), HANDLE(s))
	:: else -> s = NONE; store(c, SLOT(c), SPOILT)
	fi
}

/* Its cmpxchg */
inline put_in_slot()
{
	if
	:: LOAD(c, SLOT(c)) == HANDLE(s) -> busy[s] = false; store(c, SLOT(c), TICKET(s)); s = NONE
	:: else
	fi
}

/* These two are one step each, because pool.c has interrupts off. */
inline take_stack()
{
	if
	:: s == NONE -> s = stacks; stacks++; first_round[s] = pool_round[c]; hold()
	:: else
	fi
}

inline put_stack()
{
	if
	:: s != NONE ->
		busy[s] = false;
		if
		:: first_round[s] != pool_round[c] -> retire(s)
		:: first_round[s] == pool_round[c] && !HAS_STACK(LOAD(c, SLOT(c))) ->
			store(c, SLOT(c), TICKET(s))
		:: else
		fi
	:: else
	fi;
	s = 0
}

inline count(change)
{
	store(c, CALLS(c, g), (LOAD(c, CALLS(c, g)) + change) % 8)
}

proctype task()
{
	byte c, g, s, turn;
	bool open;

	do
	:: turn == TURNS -> break
	:: else ->
		STEP(g = LOAD(c, WAY));
		STEP(count(1));
		STEP(open = LOAD(c, LIMIT(g)));
		if
		:: open ->
#ifdef IDLE
			STEP(take_slot());
			STEP(take_stack());
			STEP(assert(mapped[g] && IS_CURRENT(c) && !retired[s]); count(7));
			STEP(put_in_slot());
			STEP(put_stack());
#else
			STEP(assert(mapped[g] && IS_CURRENT(c)); count(7));
#endif
		:: else ->
#ifndef NO_COUNT_BACK
			atomic { !held[c] && DRAINED(c) -> counted_back[g]++ }
#else
			STEP(count(7))
#endif
		fi;
		d_step { turn++; g = 0; open = false }
	od
}

inline write(a, v)
{
	atomic { ROOM(MOVER) -> store(MOVER, a, v) }
}

inline interrupt(c, why)
{
	atomic { DRAINED(MOVER) -> pending[c] = why }
	atomic { memory[DONE(c)] -> memory[DONE(c)] = false }
}

inline announce(a)
{
	write(a, round);
#ifndef NO_MOVER_MB
	DRAINED(MOVER)
#endif
}

inline take_used_stacks(c)
{
	atomic { last = pool_round[c]; taken = pool_taken[c] }
	slot = memory[SLOT(c)];
	if
	:: last == round || taken || slot == EMPTY
	:: else ->
		atomic { DRAINED(MOVER) -> taken = (pool_round[c] == last); pool_taken[c] = taken }
		if
		:: atomic { taken && HAS_STACK(slot) -> retire(slot - 1) }
		:: !taken -> interrupt(c, BARRIER_IPI)
		:: else
		fi
	fi;
	d_step { last = 0; taken = false; slot = 0 }
}

proctype mover()
{
	byte round, old, c, sum, last, slot;
	bool taken;

	do
	:: round == ROUNDS || mapped[1 - old] -> break
	:: else ->
		d_step { round++; mapped[1 - old] = true }
		write(LIMIT(1 - old), true);
		write(WAY, 1 - old);
		write(LIMIT(old), false);

#ifndef NO_BARRIER
		announce(ROUND);
		for (c : 0 .. CPUS - 1) {
			if
			:: unwatched[c] -> take_used_stacks(c)
			:: else -> interrupt(c, BARRIER_IPI)
			fi
		}
		/* No CPU can take a stack that was used before this round. */
		atomic {
			for (c : 0 .. CPUS - 1) {
				slot = LOAD(c, SLOT(c));
				assert(!HAS_STACK(slot) || pool_taken[c] || held[c] ||
				       first_round[slot - 1] == round)
			}
			slot = 0
		}
#else
		DRAINED(MOVER);
#endif
		sum = 8 - counted_back[old];
		for (c : 0 .. CPUS - 1) {
			sum = (sum + memory[CALLS(c, old)]) % 8
		}

		if
		:: sum == 0 ->
			/* Speculation may have put it into any TLB. */
			atomic {
				mapped[old] = false;
				for (c : 0 .. CPUS - 1) {
					needed[c] = (stale[c] -> needed[c] : round);
					stale[c] = true
				}
				c = 0
			}
			announce(FLUSH);
			for (c : 0 .. CPUS - 1) {
				if
				:: unwatched[c]
				:: else -> interrupt(c, FLUSH_IPI)
				fi
			}
			flushed = round
		:: else
		fi;
		d_step { old = 1 - old; sum = 0; c = 0 }
	od
}

init
{
	byte i;

	atomic {
		mapped[0] = true;
		memory[LIMIT(0)] = true;
		for (i : 0 .. CPUS - 1) {
			run cpu(i)
		}
		for (i : 1 .. TASKS) {
			run task()
		}
		run mover()
	}
}
