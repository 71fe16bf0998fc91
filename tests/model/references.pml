// The rules for references in runtime/ipc/src/protocol.hpp, for one block that its maker lends to two
// processes. Each may take it several times, send it back, fork, and be killed between any two steps;
// so may the maker. The block is never used again while anything can see it, is there whenever it
// comes back, and in the end is held by nobody.
//
// A block under a process's lock is one step, unless a death could cut it between two writes that
// another process sees. Tickets are alike, so they are only counted.

#define BORROWERS 2
#define SENDS 3

// The maker's.
byte holds = 1, own_tensors = 1, lent[BORROWERS];
bool is_lost, is_maker_dead;

// In shared memory: the lane to each borrower, and its lane back.
byte queued[BORROWERS], released[BORROWERS], queued_back[BORROWERS], released_back[BORROWERS];
bool in_doubt[BORROWERS];

// Each borrower's.
byte tensors[BORROWERS];
bool is_dead[BORROWERS], child_holds[BORROWERS];

#define CAN_SEE(b) (child_holds[b] || queued_back[b] > 0 || !is_dead[b] && tensors[b] + queued[b] > 0)

inline let_go(count) {
  holds = holds - count;
  assert(holds > 0 || is_lost || own_tensors == 0 && !CAN_SEE(0) && !CAN_SEE(1))
}

inline serve(b) {
  if
  :: own_tensors > 0 && sends < SENDS -> sends++; holds++; lent[b]++; queued[b]++
  :: released[b] > 0 && lent[b] > 0 ->
    is_lost = is_lost || in_doubt[b];
    lent[b] = lent[b] - released[b];
    taken = released[b];
    released[b] = 0;
    let_go(taken)
  :: queued_back[b] > 0 ->
    assert(holds > 0);
    holds++; own_tensors++; queued_back[b]--; released_back[b]++
#ifndef WITHOUT_HANG_UP
#ifdef WITHOUT_WAIT_FOR_RETURNS
  :: is_dead[b] && lent[b] > 0 ->
#else
  :: is_dead[b] && lent[b] > 0 && queued_back[b] == 0 ->
#endif
#ifndef WITHOUT_LOSS
    is_lost = true;
#endif
    taken = lent[b];
    lent[b] = 0;
    let_go(taken)
#endif
  fi;
  taken = 0
}

active [BORROWERS] proctype borrower() {
  byte returns, on_the_way;
  bool has_ticket, has_forked;
  {
end_idle:
    do
    :: queued[_pid] > 0 ->
      atomic {
        tensors[_pid]++;
        if :: has_ticket -> released[_pid]++ :: else -> has_ticket = true fi
      };
      queued[_pid]--
    :: atomic { tensors[_pid] > 0 -> tensors[_pid]-- }
    :: atomic { tensors[_pid] > 0 && returns == 0 -> returns++; on_the_way++ };
      queued_back[_pid]++;
#ifdef WITHOUT_HOLD_FOR_RETURN
      on_the_way--
#else
    :: atomic { released_back[_pid] > 0 -> released_back[_pid]--; on_the_way-- }
#endif
    :: atomic { tensors[_pid] > 0 && !has_forked -> has_forked = true; child_holds[_pid] = true }
    :: atomic {
        has_ticket && tensors[_pid] == 0 && on_the_way == 0 ->
#ifndef WITHOUT_DOUBT
        in_doubt[_pid] = in_doubt[_pid] || has_forked;
#endif
        has_ticket = false; has_forked = false; released[_pid]++
      }
    od
  } unless { is_dead[_pid] }
}

active proctype maker() {
  byte sends, taken;
  {
end_idle:
    do
    :: atomic { serve(0) }
    :: atomic { serve(1) }
    :: atomic { own_tensors > 0 -> own_tensors--; let_go(1) }
    od
  } unless { is_maker_dead }
}

active proctype killer() {
  do
  :: atomic { !is_dead[0] -> is_dead[0] = true }
  :: atomic { !is_dead[1] -> is_dead[1] = true }
  :: atomic { !is_maker_dead -> is_maker_dead = true }
  :: break
  od
}

active proctype at_rest() {
  timeout;
  assert(is_maker_dead || holds == 0)
}
