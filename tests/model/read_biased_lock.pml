// serialize/handoff/src/read_biased_lock.hpp: nobody reads during a write, and everybody finishes.
// Two of the three readers share a seat, and any counted read may open the seats.

#define READERS 3
#define SEATS 2
#define ROUNDS 2
#define SEATS_OPEN (has_been_read && !writing)

byte counted, inside;
bool has_been_read, writing, is_changing, seat[SEATS];

inline read() { inside++; assert(!is_changing); inside-- }

active [READERS] proctype reader() {
  byte round;
  bool sits, is_refused;
  for (round : 1 .. ROUNDS) {
    sits = SEATS_OPEN;
    d_step { sits = sits && !seat[_pid % SEATS]; seat[_pid % SEATS] = seat[_pid % SEATS] || sits };
#ifndef WITHOUT_SECOND_LOOK
    if
    :: d_step { sits && !SEATS_OPEN -> sits = false }; seat[_pid % SEATS] = false
    :: else
    fi;
#endif
    if
    :: sits -> read(); seat[_pid % SEATS] = false
    :: else ->
      do
      :: atomic { counted++; is_refused = writing; if :: has_been_read = true :: skip fi };
        if
        :: is_refused -> counted--; !writing
        :: else -> break
        fi
      od;
      read(); counted--
    fi
  }
}

active proctype writer() {
  byte round, index;
  bool had_open_seats;
  for (round : 1 .. ROUNDS) {
    d_step { had_open_seats = SEATS_OPEN; writing = true };
#ifdef WITHOUT_WAIT_AT_CLOSED_SEATS
    !had_open_seats || counted == 0;
#else
    counted == 0;
#endif
#ifndef WITHOUT_SEATS_SCAN
    for (index : 0 .. SEATS - 1) { !had_open_seats || !seat[index] };
#endif
    is_changing = true; assert(inside == 0); is_changing = false;
    d_step { writing = false; has_been_read = false }
  }
}
