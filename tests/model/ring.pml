// Ring in detail/ring.hpp: through a ring that wraps, each task comes out once, and one producer's
// tasks reach each consumer in order. With one producer it is a TaskQueue, which overflows; with two
// it is a Channel, whose senders wait.
//
// Each atomic access is a step. A slot's stamp orders its task by release and acquire, so no
// reordering is modelled; ThreadSanitizer checks those orders in the code. A stamp here is the
// code's plus the slot's index.

#ifndef PRODUCERS
#define PRODUCERS 2
#endif
#define CONSUMERS 2
#define SLOTS 2
#define TASKS 4

byte stamp[SLOTS], slot[SLOTS], head, tail;
bool overflowing, locked;
chan overflow = [TASKS] of { byte };
bool delivered[TASKS + 1];

inline lock() { atomic { !locked -> locked = true } }

inline ring_push(task) {
  position = tail;
  do
  :: stamp[position % SLOTS] < position -> worked = false; break
  :: else ->
    d_step {
      worked = tail == position;
      if :: worked -> tail++ :: else -> position = tail fi
    };
    if
    :: worked ->
#ifdef WITHOUT_LATE_STAMP
      stamp[position % SLOTS] = position + 1;
      slot[position % SLOTS] = task;
#else
      slot[position % SLOTS] = task;
      stamp[position % SLOTS] = position + 1;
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
  :: stamp[position % SLOTS] <= position -> break
  :: else ->
    d_step {
      worked = head == position;
      if :: worked -> head++ :: else -> position = head fi
    };
    if
    :: worked ->
      d_step { task = slot[position % SLOTS]; slot[position % SLOTS] = 0; assert(task != 0) };
      stamp[position % SLOTS] = position + SLOTS;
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
    if :: len(overflow) == 0 -> overflowing = false :: else fi
  :: else
  fi;
  locked = false
}

proctype producer(byte first) {
  byte own, position;
  bool worked;
  for (own : first .. first + TASKS / PRODUCERS - 1) {
#if PRODUCERS > 1
    do :: ring_push(own); if :: worked -> break :: else -> stamp[tail % SLOTS] >= tail fi od;
#else
    if :: !overflowing -> ring_push(own) :: else fi;
#endif
    if
    :: worked -> worked = false
    :: else -> lock(); overflow ! own; overflowing = true; locked = false
    fi
  }
}

proctype consumer() {
  byte got, last, position;
  bool worked;
end:
  do
  :: overflowing || stamp[head % SLOTS] > head ->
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
    for (i : 0 .. SLOTS - 1) { stamp[i] = i };
    for (i : 0 .. PRODUCERS - 1) { run producer(1 + i * TASKS / PRODUCERS) };
    for (i : 1 .. CONSUMERS) { run consumer() }
  };
  timeout;
  for (i : 1 .. TASKS) { assert(delivered[i]) }
}
