// WorkerSleep in runtime/pool/src/worker_sleep.hpp: no job is left waiting beside a sleeping worker.
//
// Each sequentially consistent access is a step. A job may run for ever, so a worker that is busy can
// never be relied on.

#define WORKERS 3
#define JOBS 2

byte shared_jobs;
byte bound_jobs;  // For worker 0.
byte searching, sleeping;
bool asleep[WORKERS], rung[WORKERS];

#define HAS_BOUND(w) (w == 0 && bound_jobs > 0)

inline wake(w) {
  atomic { has_woken = asleep[w]; asleep[w] = false };
  if :: has_woken -> searching++; sleeping--; rung[w] = true :: else fi
}

inline wake_any() {
  next = 0;
  do
  :: next < WORKERS -> wake(next); if :: has_woken -> break :: else -> next++ fi
  :: else -> break
  od;
  atomic { next = 0; has_woken = false }
}

inline wake_for_job() { if :: shared_jobs > 0 -> wake_any() :: else fi }

inline notify_any() {
  if
  :: sleeping != 0 -> if :: searching == 0 -> wake_for_job() :: else fi
  :: else
  fi
}

inline take(w) { if :: HAS_BOUND(w) -> bound_jobs-- :: shared_jobs > 0 -> shared_jobs-- fi }

active [WORKERS] proctype worker() {
  bool was_last, has_slept, has_woken;
  byte next;
search:
  atomic { searching++; has_slept = false; was_last = false };
  do
  :: atomic { HAS_BOUND(_pid) || shared_jobs > 0 -> take(_pid) }; break
  :: sleeping++;  // The spin may give up at any time.
    asleep[_pid] = true;
    searching--;
#ifndef WITHOUT_LAST_LOOK
    if :: HAS_BOUND(_pid) || shared_jobs > 0 -> wake(_pid) :: else fi;
#endif
end_asleep:
    atomic { rung[_pid] -> rung[_pid] = false; has_slept = true; has_woken = false }
  od;

  atomic { was_last = searching == 1; searching-- };
#ifndef WITHOUT_HANDOVER
  // One that has slept may wake a second, which can only help.
  if
  :: has_slept -> if :: sleeping != 0 -> wake_for_job() :: else fi
  :: else -> if :: was_last -> notify_any() :: else fi
  fi;
#endif

  do  // The job ends and the worker takes another or searches; or it never ends.
  :: atomic { HAS_BOUND(_pid) || shared_jobs > 0 -> take(_pid) }
  :: goto search
  :: break
  od
}

active proctype producer() {
  byte added, next;
  bool has_woken;
  for (added : 1 .. JOBS) {
    if
#ifdef WITHOUT_ORDER
    :: sleeping == 0 -> shared_jobs++
#endif
    :: shared_jobs++; notify_any()
    :: bound_jobs++; wake(0)
    fi
  }
}

active proctype at_rest() {
  timeout;
  assert(shared_jobs == 0 || sleeping == 0);
  assert(bound_jobs == 0 || !asleep[0])
}
