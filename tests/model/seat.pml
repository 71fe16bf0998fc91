// Seat in runtime/pool/src/seat.hpp: one thread at a time runs as a worker, and every thread that
// wants the seat back gets it.
//
// A block under the mutex is one step. Each job waits up to twice, and each wait ends at some time.

#define GUESTS 2

bool is_taken = true;
byte guests, absent, sittings, given, used;
byte running = 1, ended;

inline stand_up() { running--; is_taken = false }

inline sit_down() {
  atomic { turn = given; given++ };
  atomic { !is_taken && used == turn -> used++; sittings++; is_taken = true; running++; assert(running == 1) }
}

inline job() {
  for (waits : 1 .. 2) {
    if
    :: atomic { absent++; stand_up() }; sit_down(); absent--
    :: skip
    fi
  }
}

proctype guest() {
  byte turn, waits;
  job();
  atomic { guests--; ended++; stand_up() }
}

// After its job it goes idle, and then gives way to nobody.
active proctype own_thread() {
  byte turn, waits;
  job();
#ifndef WITHOUT_WAIT_FOR_GUESTS
  if
  :: guests > 0 -> atomic { stand_up() }; guests == 0; sit_down()
  :: else
  fi;
#endif
  assert(guests == 0)
}

active proctype watcher() {
  byte inspected, started;
end_watching:
  do
  :: atomic { started < GUESTS && !is_taken && given == used && absent > 0 -> inspected = sittings };
    atomic {
      if
#ifndef WITHOUT_SECOND_LOOK
      :: sittings != inspected || given != used
      :: else ->
#else
      :: true ->
#endif
        sittings++; is_taken = true; guests++; started++; running++;
        assert(running == 1);
        run guest()
      fi
    }
  od
}
