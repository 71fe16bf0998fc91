// serialize/handoff/src/read_biased_lock.hpp: nobody reads during a write, and everybody finishes.
// Two of the three readers share a mark, and any counted read may open the marks.

#define READERS 3
#define MARKS 2
#define ROUNDS 2
#define MARKS_OPEN (has_been_read && !writing)

byte counted, inside;
bool has_been_read, writing, is_changing, mark[MARKS];

inline read() { inside++; assert(!is_changing); inside-- }

active [READERS] proctype reader() {
  byte round;
  bool is_marked, is_refused;
  for (round : 1 .. ROUNDS) {
    is_marked = MARKS_OPEN;
    d_step { is_marked = is_marked && !mark[_pid % MARKS]; mark[_pid % MARKS] = mark[_pid % MARKS] || is_marked };
#ifndef WITHOUT_SECOND_LOOK
    if
    :: d_step { is_marked && !MARKS_OPEN -> is_marked = false }; mark[_pid % MARKS] = false
    :: else
    fi;
#endif
    if
    :: is_marked -> read(); mark[_pid % MARKS] = false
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
  bool had_open_marks;
  for (round : 1 .. ROUNDS) {
    d_step { had_open_marks = MARKS_OPEN; writing = true };
#ifdef WITHOUT_WAIT_AT_CLOSED_MARKS
    !had_open_marks || counted == 0;
#else
    counted == 0;
#endif
#ifndef WITHOUT_MARKS_SCAN
    for (index : 0 .. MARKS - 1) { !had_open_marks || !mark[index] };
#endif
    is_changing = true; assert(inside == 0); is_changing = false;
    d_step { writing = false; has_been_read = false }
  }
}
