// runtime/pool/src/mailbox.hpp beside the queues: no job runs twice, a sole worker starts them in
// order, and the driver sees each worker's ends in the order that they came. A queue is a channel.

#ifndef WORKERS
#define WORKERS 2
#endif
#define JOBS (5 - WORKERS)

chan added = [JOBS] of { byte };
chan bound = [JOBS] of { byte };  // For worker 0, if there are several.
chan ends[WORKERS] = [JOBS] of { byte };
byte turn, claimed, collected, content;
byte pending, started, dropped;
byte runner[JOBS], place[JOBS], ran[WORKERS], seen[WORKERS];  // A place counts from 1.

inline see(end) {
  d_step { seen[runner[end]]++; assert(place[end] == seen[runner[end]]); pending-- }
}

#define HAS_ANSWER (turn % 2 == 0 && turn != collected)

inline collect() { collected = turn; job = content; see(job) }

active [WORKERS] proctype worker() {
  byte job, known_turn, known_claimed;
  bool has_job, is_mailed;
end:
  do
  :: pending > 0 || turn > claimed || len(added) > 0;  // The first makes it poll in vain too.
    d_step { is_mailed = false; has_job = len(added) > 0; if :: has_job -> added ? <job> :: else fi };
#ifndef WITHOUT_MAIL_FIRST
    has_job = has_job && turn <= claimed;
#endif
    if
    :: atomic { has_job && added ? [eval(job)] -> added ? job }
    :: atomic { _pid == 0 && len(bound) > 0 -> bound ? job }
    :: else ->
      known_turn = turn;
      known_claimed = claimed;
      d_step {
        is_mailed = known_turn > known_claimed && claimed == known_claimed;
        claimed = (is_mailed -> known_turn + 1 : claimed);
        known_turn = 0; known_claimed = 0
      };
      if :: is_mailed -> job = content :: else -> goto end fi
    fi;
    d_step {
      assert(place[job] == 0 && (WORKERS > 1 || job >= started));
      started = job + 1; ran[_pid]++; runner[job] = _pid; place[job] = ran[_pid]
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

active proctype cancel() {
end:
  atomic { len(added) > 0 -> added ? _; dropped++ }
}

active proctype driver() {
  byte next, job, index;
  do
  :: next < JOBS ->
    if
    :: pending == 0 -> content = next; turn = (turn + 1) | 1
    :: pending > 0 -> added ! next
    :: WORKERS > 1 -> bound ! next
    fi;
    d_step { next++; pending++ }
  :: HAS_ANSWER -> collect()
  :: d_step { dropped > 0 -> dropped--; pending-- }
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
