// SubmittedJobs in runtime/pool/src/submitted_jobs.hpp: each thread's jobs come out in its order, and
// none is left behind.
//
// A push to the ring is two steps, a claim and a fill; ring.pml has the ring itself. A job is its
// thread and its number.

#define THREADS 2
#define JOBS 3
#define CAPACITY 2
#define ALL (THREADS * JOBS)

byte head, tail;
byte slot[ALL];
bool is_filled[ALL];
chan list = [ALL] of { byte };
byte taken[THREADS];

active [THREADS] proctype submitter() {
  byte number, place;
  for (number : 0 .. JOBS - 1) {
    if
#ifndef WITHOUT_GIVING_WAY
    :: len(list) > 0 -> list ! _pid * JOBS + number
    :: else ->
#else
    :: true ->
#endif
      if
      :: atomic { tail - head < CAPACITY -> place = tail; tail++ };
        atomic { slot[place] = _pid * JOBS + number; is_filled[place] = true }
      :: tail - head >= CAPACITY -> list ! _pid * JOBS + number
      fi
    fi
  }
}

inline start(job) { assert(job % JOBS == taken[job / JOBS]); taken[job / JOBS]++ }

active proctype worker() {
  byte job;
end_asleep:
  do
  :: head != tail || len(list) > 0 ->
    if
    :: atomic { head != tail && is_filled[head] -> job = slot[head]; head++; start(job) }
    :: head == tail || !is_filled[head] ->
      if
      :: len(list) > 0 ->
        if
#ifndef WITHOUT_SECOND_LOOK
        :: head != tail
        :: else ->
#else
        :: true ->
#endif
          atomic { list ? job; start(job) }
        fi
      :: else
      fi
    fi
  od
}

active proctype at_rest() {
  timeout;
  assert(taken[0] == JOBS && taken[1] == JOBS)
}
