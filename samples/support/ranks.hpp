#pragma once

// What the trainers on several MPI ranks have in common.

#include <ATen/core/Tensor.h>
#include <mpi.h>

#include <hodcart/error.hpp>
#include <hodcart/shard.hpp>

#include "run.hpp"

namespace samples {

inline void sum_over_ranks(const at::Tensor& floats) {
  MPI_Allreduce(MPI_IN_PLACE, floats.data_ptr(), static_cast<int>(floats.numel()), MPI_FLOAT,
                MPI_SUM, MPI_COMM_WORLD);
}

inline hodcart::Shard checked_shard() {
  const hodcart::Shard shard = hodcart::Shard::from_env();
  hodcart::Shard mpi;
  MPI_Comm_rank(MPI_COMM_WORLD, &mpi.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &mpi.world_size);
  if (shard.rank != mpi.rank || shard.world_size != mpi.world_size) {
    throw hodcart::Error(
        "the launcher and the MPI library disagree about the ranks; use the library's own mpirun");
  }
  return shard;
}

/// `run`, between the start and the end of MPI.
template <class Body>
int run_on_ranks(CLI::App& app, int argc, char** argv, Body body) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const int status = run(app, argc, argv, body);
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);  // The other ranks would wait for ever.
  MPI_Finalize();
  return 0;
}

}  // namespace samples
