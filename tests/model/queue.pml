// Queue in runtime/pool/src/queues.hpp: through a ring that wraps and overflows, each task
// comes out once, and one producer's tasks reach each consumer in order.
//
// Each atomic access is a step. The slot's turn orders its task by release and acquire, so no
// reordering is modelled; ThreadSanitizer checks those orders in the code. A turn here is the
// code's plus the slot's index.

#ifndef PRODUCERS
#define PRODUCERS 2
#endif
#define CONSUMERS 2
#define SLOTS 2
#define TASKS 4

byte turn[SLOTS], slot[SLOTS], head, tail;
bool overflowing, locked;
chan overflow = [TASKS] of { byte };
bool delivered[TASKS + 1];

inline lock() { atomic { !locked -> locked = true } }

inline ring_push(task) {
  position = tail;
  do
  :: turn[position % SLOTS] < position -> worked = false; break
  :: else ->
    d_step {
      worked = tail == position;
      if :: worked -> tail++ :: else -> position = tail fi
    };
    if
    :: worked ->
#ifdef WITHOUT_LATE_TURN
      turn[position % SLOTS] = position + 1;
      slot[position % SLOTS] = task;
#else
      slot[position % SLOTS] = task;
      turn[position % SLOTS] = position + 1;
#endif
      break
    :: else
    fi
  od;
  position = 0  // Forgetting it merges states.
}

inline ring_pop(task) {
  position = head;
  do
  :: turn[position % SLOTS] <= position -> break
  :: else ->
    d_step {
      worked = head == position;
      if :: worked -> head++ :: else -> position = head fi
    };
    if
    :: worked ->
      d_step { task = slot[position % SLOTS]; slot[position % SLOTS] = 0; assert(task != 0) };
      turn[position % SLOTS] = position + SLOTS;
      break
    :: else
    fi
  od;
  atomic { position = 0; worked = false }
}

inline pop_overflow(task) {
  lock();
#ifndef WITHOUT_SECOND_LOOK
  ring_pop(task);
#endif
  if
  :: task == 0 && len(overflow) > 0 ->
    overflow ? task;
#if PRODUCERS > 1
    do
    :: overflow ? <moved> ->
      ring_push(moved);
      if :: worked -> overflow ? _ :: else -> break fi
    :: empty(overflow) -> break
    od;
    atomic { moved = 0; worked = false };
#endif
    if :: len(overflow) == 0 -> overflowing = false :: else fi
  :: else
  fi;
  locked = false
}

proctype producer(byte first) {
  byte own, position;
  bool worked;
  for (own : first .. first + TASKS / PRODUCERS - 1) {
    if :: !overflowing -> ring_push(own) :: else fi;
    if
    :: worked -> worked = false
    :: else -> lock(); overflow ! own; overflowing = true; locked = false
    fi
  }
}

proctype consumer() {
  byte got, last, moved, position;
  bool worked;
end:
  do
  :: overflowing || turn[head % SLOTS] > head ->
    ring_pop(got);
    if :: got == 0 && overflowing -> pop_overflow(got) :: else fi;
    d_step {
      if
      :: got != 0 ->
        assert(!delivered[got]);
        delivered[got] = true;
#if PRODUCERS == 1
        assert(got > last);
        last = got;
#endif
        got = 0
      :: else
      fi
    }
  od
}

init {
  byte i;
  atomic {
    for (i : 0 .. SLOTS - 1) { turn[i] = i };
    for (i : 0 .. PRODUCERS - 1) { run producer(1 + i * TASKS / PRODUCERS) };
    for (i : 1 .. CONSUMERS) { run consumer() }
  };
  timeout;
  for (i : 1 .. TASKS) { assert(delivered[i]) }
}
