#pragma once

namespace hodcart {

/// This process's part of the work. `Shard{}` is all of it.
struct Shard {
  /// What the innermost of torchrun, mpirun and srun set; rank 0 of 1 under none of them. Throws
  /// Error if their variables are incomplete, wrong, or at odds in a way that no nesting explains.
  static Shard from_env();
  /// The same among the ranks on this machine, as for choosing a GPU.
  static Shard local_from_env();

  int rank = 0;
  int world_size = 1;
  /// False only in options whose shard was left out.
  bool is_chosen = true;
};

}  // namespace hodcart
