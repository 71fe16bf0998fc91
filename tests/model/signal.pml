// Signal in detail/signal.hpp, as a channel uses it: no value is left beside a sleeping receiver.
//
// A block under the mutex is one step. The condition variable is modelled in full: a notification
// with no waiter is lost, and comes after the mutex is released.

#define RECEIVERS 3
#define SENDERS 2
#define VALUES_EACH 2

byte values, unwoken, wakeups;
bool locked, waiting[RECEIVERS];

inline lock() { atomic { !locked -> locked = true } }

active [RECEIVERS] proctype receiver() {
  do
  :: atomic { values > 0 -> values-- }; if :: skip :: break fi  // It may never come back.
  :: values == 0 ->
    lock();
    unwoken++;
    if
#ifndef WITHOUT_LAST_LOOK
    :: values > 0 -> atomic { unwoken--; locked = false }
    :: else ->
#else
    :: true ->
#endif
      do
      :: atomic { waiting[_pid] = true; locked = false };
end_asleep:
        !waiting[_pid];
        lock();
        if :: wakeups > 0 -> break :: else fi
      :: _pid == 0 -> locked = false; lock(); break  // A timeout, or a stop.
      od;
      atomic { if :: wakeups > 0 -> wakeups-- :: else -> unwoken-- fi; locked = false }
    fi
  od
}

active [SENDERS] proctype sender() {
  byte sent;
  bool sees_sleeper;
  for (sent : 1 .. VALUES_EACH) {
#ifdef WITHOUT_ORDER
    sees_sleeper = unwoken > 0; values++;
#else
    values++; sees_sleeper = unwoken > 0;
#endif
    if
    :: sees_sleeper ->
      atomic { !locked -> if :: unwoken > 0 -> unwoken--; wakeups++ :: else fi };
      atomic {
        if
        :: waiting[0] -> waiting[0] = false
        :: waiting[1] -> waiting[1] = false
        :: waiting[2] -> waiting[2] = false
        :: else
        fi
      }
    :: else
    fi
  }
}

active proctype at_rest() {
  timeout;
  assert(values == 0 || !(waiting[0] || waiting[1] || waiting[2]))
}
