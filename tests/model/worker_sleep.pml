// WorkerSleep in runtime/pool/src/sleep.hpp: no task is left waiting beside a sleeping worker.
//
// The producer's stores wait in a buffer until a fence or chance drains it, which is the reordering
// that the fences are there for. A block under the mutex is one step. A job may run for ever, so
// a worker that is busy can never be relied on.

#define WORKERS 3
#define TASKS 3

byte shared_tasks, buffered_shared;
byte bound_tasks, buffered_bound;  // For worker 0.
byte mail, buffered_mail;
bool is_mail_out;
byte searching, sleeping, watching;
bool occupied[WORKERS];

#define HAS_BOUND(w) (w == 0 && bound_tasks > 0)
#define HAS_SHARED (shared_tasks + mail > 0)

inline drain() {
  shared_tasks = shared_tasks + buffered_shared; buffered_shared = 0;
  bound_tasks = bound_tasks + buffered_bound; buffered_bound = 0;
  mail = mail + buffered_mail; buffered_mail = 0
}

inline rouse(w) { searching++; sleeping--; occupied[w] = false }

inline wake(w) { atomic { if :: occupied[w] -> rouse(w) :: else fi } }

inline wake_unless_searching() {
  if
  :: searching != 0
  :: else ->
    atomic {
      if
      :: searching == 0 && occupied[0] -> rouse(0)
      :: searching == 0 && occupied[1] -> rouse(1)
      :: searching == 0 && occupied[2] -> rouse(2)
      :: else
      fi
    }
  fi
}

inline take(w) {
  if
  :: HAS_BOUND(w) -> bound_tasks--; has_mail = false
  :: shared_tasks > 0 -> shared_tasks--; has_mail = false
  :: mail > 0 -> mail--; has_mail = true
  fi
}

inline set_watching(wanted) {
  if
  :: atomic { !is_watching && wanted -> is_watching = true; watching++ }
  :: atomic { is_watching && !wanted -> is_watching = false; watching-- };
#ifndef WITHOUT_WATCHERS_LOOK
    if :: mail > 0 -> if :: sleeping != 0 -> wake_unless_searching() :: else fi :: else fi
#endif
  :: else
  fi
}

active [WORKERS] proctype worker() {
  byte me = _pid;
  bool has_mail, is_watching;
search:
  searching++;
  do
  :: atomic { HAS_BOUND(me) || HAS_SHARED -> take(me) }; break
  :: set_watching(false);  // The spin may give up at any time.
    atomic { occupied[me] = true; sleeping++; searching-- };
#ifndef WITHOUT_HEAVY_FENCE
    d_step { drain() };
#endif
#ifndef WITHOUT_LAST_LOOK
    if :: HAS_BOUND(me) || HAS_SHARED -> wake(me) :: else fi;
#endif
end_asleep:
    !occupied[me]
  od;

  bool was_last;
  atomic { was_last = searching == 1; searching-- };
#ifndef WITHOUT_HANDOVER
  if
  :: was_last && sleeping != 0 -> if :: HAS_SHARED -> wake_unless_searching() :: else fi
  :: else
  fi;
#endif

  do  // The job ends and the worker takes another or searches; or it never ends.
  :: set_watching(has_mail);
    if
    :: d_step { is_mail_out = is_mail_out && !has_mail; has_mail = false };
      if
      :: atomic { HAS_BOUND(me) || HAS_SHARED -> take(me) }
      :: goto search
      fi
    :: break
    fi
  od
}

active proctype producer() {
  byte added;
  for (added : 1 .. TASKS) {
    if
    :: buffered_shared++;
      if
      :: sleeping != 0 ->
#ifndef WITHOUT_PRODUCERS_FENCE
        d_step { drain() };
#endif
        wake_unless_searching()
      :: else
      fi
    :: d_step { !is_mail_out -> is_mail_out = true; buffered_mail++ };
      if
      :: sleeping != 0 ->
#ifndef WITHOUT_MAILS_FENCE
        d_step { drain() };
#endif
        if :: watching == 0 -> d_step { drain() }; wake_unless_searching() :: else fi
      :: else
      fi
    :: buffered_bound++;
      if :: occupied[0] -> d_step { drain() }; wake(0) :: else fi
    fi
  }
}

active proctype store_buffer() {
end:
  do :: d_step { buffered_shared + buffered_bound + buffered_mail > 0 -> drain() } od
}

active proctype at_rest() {
  timeout;
  assert(!HAS_SHARED || sleeping == 0);
  assert(bound_tasks == 0 || !occupied[0])
}
