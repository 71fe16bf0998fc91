// runtime/pool/src/mailbox.hpp beside the queues: each job runs once, a sole worker starts them in
// order, and the driver sees each worker's ends in the order that they came. A queue is a channel.

#ifndef WORKERS
#define WORKERS 2
#endif
#define JOBS 4

chan added = [JOBS] of { byte };
chan ends[WORKERS] = [JOBS] of { byte };
byte turn, claimed, collected, content;
byte pending, started;
byte runner[JOBS], place[JOBS], ran[WORKERS], seen[WORKERS];  // A place counts from 1.

inline see(end) {
  d_step { seen[runner[end]]++; assert(place[end] == seen[runner[end]]); pending-- }
}

#define HAS_ANSWER (turn % 2 == 0 && turn != collected)

inline collect() { collected = turn; job = content; see(job) }

active [WORKERS] proctype worker() {
  byte job, known_turn, known_claimed;
  bool has_added, is_mailed;
end:
  do
  :: pending > 0 || turn > claimed || len(added) > 0;  // The first makes it poll in vain too.
#ifdef WITHOUT_QUEUE_FIRST
    has_added = true;
#else
    has_added = len(added) > 0;
#endif
    known_turn = turn;
    known_claimed = claimed;
    d_step {
      is_mailed = known_turn > known_claimed && claimed == known_claimed;
      claimed = (is_mailed -> known_turn + 1 : claimed);
      known_turn = 0; known_claimed = 0
    };
    if
    :: is_mailed -> job = content
    :: atomic { !is_mailed && has_added && len(added) > 0 -> added ? job }
    :: else -> goto end
    fi;
    d_step {
      assert(place[job] == 0 && (WORKERS > 1 || job == started));
      started++; ran[_pid]++; runner[job] = _pid; place[job] = ran[_pid]
    };
    if
#ifdef WITHOUT_EMPTY_ENDS
    :: is_mailed -> content = job; turn = claimed
#else
    :: is_mailed && len(ends[_pid]) == 0 -> content = job; turn = claimed
#endif
    :: else -> ends[_pid] ! job
    fi
  od
}

active proctype driver() {
  byte next, job, index;
  do
  :: next < JOBS ->
    if
    :: pending == 0 -> content = next; turn = (turn + 1) | 1
    :: else -> added ! next
    fi;
    d_step { next++; pending++ }
  :: HAS_ANSWER -> collect()
  :: atomic { len(ends[0]) > 0 -> index = 0 }; goto see_queued
  :: atomic { len(ends[WORKERS - 1]) > 0 -> index = WORKERS - 1 };
see_queued:
    if
#ifndef WITHOUT_SECOND_LOOK
    :: HAS_ANSWER -> collect()
#endif
    :: else -> ends[index] ? job; see(job)
    fi
  :: next == JOBS && pending == 0 -> break
  od
}
