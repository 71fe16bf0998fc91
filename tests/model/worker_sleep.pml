// WorkerSleep in runtime/pool/src/worker_sleep.hpp: no job is left waiting beside a sleeping worker.
//
// Each sequentially consistent access is a step, and so is a block under the mutex. A job may run
// for ever, so a worker that is busy can never be relied on.

#define WORKERS 3
#define JOBS 3

byte shared_jobs;
byte bound_jobs;  // For worker 0.
byte searching, sleeping;
bool asleep[WORKERS];

#define HAS_BOUND(w) (w == 0 && bound_jobs > 0)

inline mark_awake(w) { searching++; sleeping--; asleep[w] = false }

inline wake(w) { atomic { if :: asleep[w] -> mark_awake(w) :: else fi } }

inline notify_any() {
  if
  :: sleeping != 0 ->
    if
    :: searching == 0 ->
      if
      :: shared_jobs > 0 ->
        atomic {
          if
          :: searching == 0 && asleep[0] -> mark_awake(0)
          :: searching == 0 && asleep[1] -> mark_awake(1)
          :: searching == 0 && asleep[2] -> mark_awake(2)
          :: else
          fi
        }
      :: else
      fi
    :: else
    fi
  :: else
  fi
}

inline take(w) { if :: HAS_BOUND(w) -> bound_jobs-- :: shared_jobs > 0 -> shared_jobs-- fi }

active [WORKERS] proctype worker() {
  bool was_last;
search:
  searching++;
  do
  :: atomic { HAS_BOUND(_pid) || shared_jobs > 0 -> take(_pid) }; break
  :: atomic { asleep[_pid] = true; sleeping++; searching-- };  // The spin may give up at any time.
#ifndef WITHOUT_LAST_LOOK
    if :: HAS_BOUND(_pid) || shared_jobs > 0 -> wake(_pid) :: else fi;
#endif
end_asleep:
    !asleep[_pid]
  od;

  atomic { was_last = searching == 1; searching-- };
#ifndef WITHOUT_HANDOVER
  if :: was_last -> notify_any() :: else fi;
#endif

  do  // The job ends and the worker takes another or searches; or it never ends.
  :: atomic { HAS_BOUND(_pid) || shared_jobs > 0 -> take(_pid) }
  :: goto search
  :: break
  od
}

active proctype producer() {
  byte added;
  for (added : 1 .. JOBS) {
    if
#ifdef WITHOUT_ORDER
    :: sleeping == 0 -> shared_jobs++
#endif
    :: shared_jobs++; notify_any()
    :: bound_jobs++; if :: asleep[0] -> wake(0) :: else fi
    fi
  }
}

active proctype at_rest() {
  timeout;
  assert(shared_jobs == 0 || sleeping == 0);
  assert(bound_jobs == 0 || !asleep[0])
}
