// What torchrun, mpirun and srun say of this process.

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <hodcart/detail/launcher.hpp>
#include <hodcart/detail/text.hpp>

namespace hodcart {
namespace detail {
namespace {

/// What one launcher's variables say.
struct Report {
  [[nodiscard]] bool agrees_with(const Report& other) const {
    return shard.rank == other.shard.rank && shard.world_size == other.shard.world_size;
  }
  const char* rank_variable;
  const char* size_variable;
  Shard shard;
};

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

template <class Number = int>
std::optional<Number> whole_number(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? std::nullopt : parsed_as<Number>(value);
}

int required_number(const char* variable, const char* because_of) {
  if (!is_set(variable)) fail(because_of, " is set, but ", variable, " is not");
  if (const std::optional<int> number = whole_number(variable)) return *number;
  fail(variable, " must be a whole number, but it is ", quote(std::getenv(variable)));
}

std::optional<Report> report_of(const char* rank, const char* world_size) {
  if (!is_set(rank) && !is_set(world_size)) return std::nullopt;
  const Shard shard{required_number(rank, world_size), required_number(world_size, rank)};
  try {
    check_shard(shard);
  } catch (const Error& error) {
    fail(rank, " and ", world_size, " disagree: ", error.what());
  }
  return Report{rank, world_size, shard};
}

[[noreturn]] void refuse_both(const Report& a, const Report& b) {
  const auto text = [](const Report& report) {
    return concat(report.rank_variable, " and ", report.size_variable, " say rank ",
                  report.shard.rank, " of ", report.shard.world_size);
  };
  fail(text(a), ", but ", text(b), "; unset those that were inherited, or give the shard yourself");
}

// `srun --pty` gives its terminal to task 0 alone, which is usually a shell. What that starts is on
// its own, unless it is another srun, whose tasks inherit the variable but no terminal.
bool is_under_slurm_terminal() {
  if (!is_set("SLURM_PTY_PORT") || whole_number("SLURM_PROCID") != 0) return false;
  const std::optional<int> task = whole_number("SLURM_TASK_PID");
  if (task == getpid()) return false;
  std::error_code unknown;
  const std::string input =
      std::filesystem::read_symlink(concat("/proc/", task.value_or(0), "/fd/0"), unknown);
  return !input.starts_with("pipe:") && !input.starts_with("socket:");
}

// The script of sbatch and the shell of salloc have a task's variables too. Their step's id is
// missing, or one of the reserved ones at the top of 32 bits, printed with or without a sign.
bool is_slurm_task() {
  constexpr std::int64_t first_reserved_step = 0xfffffff0;
  if (is_set("SLURM_JOB_ID") || is_set("SLURM_STEP_ID")) {
    const std::int64_t step = whole_number<std::int64_t>("SLURM_STEP_ID").value_or(-1);
    if (step < 0 || step >= first_reserved_step) return false;
  }
  return !is_under_slurm_terminal();
}

const char* slurm_size_variable() {
  return is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
}

std::optional<Report> slurm_report() {
  return is_slurm_task() ? report_of("SLURM_PROCID", slurm_size_variable()) : std::nullopt;
}

// The counts of the nodes are listed as in "8(x3),4".
std::optional<int> slurm_tasks_here() {
  const char* list = std::getenv(is_set("SLURM_STEP_TASKS_PER_NODE") ? "SLURM_STEP_TASKS_PER_NODE"
                                                                     : "SLURM_TASKS_PER_NODE");
  std::istringstream entries(list == nullptr ? "" : list);
  int nodes_before = whole_number("SLURM_NODEID").value_or(0);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const std::size_t repeat = entry.find("(x");
    const std::string nodes =
        repeat == std::string::npos ? "1" : entry.substr(repeat + 2, entry.size() - repeat - 3);
    nodes_before -= parsed_as<int>(nodes).value_or(1);
    if (nodes_before < 0) return parsed_as<int>(entry.substr(0, repeat));
  }
  return std::nullopt;
}

bool is_under_pmi_port() { return is_set("PMI_PORT") && is_set("PMI_ID") && !is_set("PMI_RANK"); }

std::optional<Report> mpi_report() {
  const std::optional<Report> open_mpi = report_of("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  const std::optional<Report> mpich = report_of("PMI_RANK", "PMI_SIZE");
  // Slurm's own PMI variables are those of the step that mpirun runs in.
  if (open_mpi && mpich && !open_mpi->agrees_with(*mpich) && !is_set("SLURM_STEP_ID")) {
    refuse_both(*open_mpi, *mpich);
  }
  if (!open_mpi && is_under_pmi_port()) {
    fail(
        "mpirun -pmi-port does not tell a process how many ranks there are; leave that option "
        "out, or make the shard from MPI_Comm_rank and MPI_Comm_size");
  }
  return open_mpi ? open_mpi : mpich;
}

/// For a script that exports only one of RANK and WORLD_SIZE, and leaves the other to its launcher.
Shard completed_by(const std::optional<Report>& launcher) {
  const bool has_rank = is_set("RANK");
  const char* given = has_rank ? "RANK" : "WORLD_SIZE";
  const char* missing = has_rank ? "WORLD_SIZE" : "RANK";
  const int number = required_number(given, given);
  if (!launcher) {
    if (!has_rank && number == 1) return {};
    fail(given, " is set, but ", missing, " is not");
  }
  const Shard& shard = launcher->shard;
  if (number != (has_rank ? shard.rank : shard.world_size)) {
    fail(given, " is ", number, " and ", missing, " is not set, but ", launcher->rank_variable,
         " and ", launcher->size_variable, " say rank ", shard.rank, " of ", shard.world_size,
         "; unset ", given, ", or give the shard yourself");
  }
  return shard;
}

/// Whether any launcher's variables point to other ranks, even if they are incomplete or at odds.
bool has_sign_of_other_ranks() {
  const auto shows_others = [](const char* rank, const char* world_size) {
    return whole_number(rank) > 0 || (is_set(rank) && whole_number(world_size) > 1);
  };
  return shows_others("RANK", "WORLD_SIZE") || shows_others("LOCAL_RANK", "WORLD_SIZE") ||
         shows_others("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE") ||
         shows_others("PMI_RANK", "PMI_SIZE") ||
         (is_under_pmi_port() && shows_others("PMI_ID", "MPI_LOCALNRANKS")) ||
         (is_slurm_task() && shows_others("SLURM_PROCID", slurm_size_variable()));
}

}  // namespace

void check_shard(const Shard& shard) {
  if (shard.world_size < 1) fail("world_size must be at least 1, but it is ", shard.world_size);
  if (shard.rank < 0 || shard.rank >= shard.world_size) {
    fail("rank ", shard.rank, " is outside its world, whose ranks are 0 to ", shard.world_size - 1);
  }
}

void refuse_forgotten(const Shard& shard, std::string_view harm) {
  if (shard.is_chosen || shard.world_size > 1) return;
  bool has_several = false;
  try {
    has_several = Shard::from_env().world_size > 1;
  } catch (const Error&) {
    has_several = has_sign_of_other_ranks();
  }
  if (has_several) {
    fail("this process is one of several ranks, and with no shard each would ", harm,
         "; set .shard = hodcart::Shard::from_env(), or hodcart::Shard{} to act alone");
  }
}

// A script may export LOCAL_RANK by itself, and leave the count to the launcher around it.
std::optional<LocalRanks> local_ranks() {
  const std::array<std::pair<const char*, std::optional<int>>, 4> launchers{{
      {"LOCAL_RANK", whole_number(is_set("LOCAL_WORLD_SIZE") ? "LOCAL_WORLD_SIZE" : "LOCAL_SIZE")},
      {"OMPI_COMM_WORLD_LOCAL_RANK", whole_number("OMPI_COMM_WORLD_LOCAL_SIZE")},
      {"MPI_LOCALRANKID", whole_number("MPI_LOCALNRANKS")},
      {"SLURM_LOCALID", slurm_tasks_here()},
  }};
  std::optional<LocalRanks> found;
  for (const auto& [rank, count] : launchers) {
    if (!is_set(rank) || (std::string_view(rank) == "SLURM_LOCALID" && !is_slurm_task())) continue;
    if (!found) found = {rank, {required_number(rank, rank), 1}};
    if (count <= found->shard.rank) continue;
    found->shard.world_size = *count;
    break;
  }
  if (!found) return found;
  if (found->shard.rank < 0) fail(found->rank_variable, " cannot be negative");
  found->shard.world_size = std::max(found->shard.world_size, found->shard.rank + 1);
  return found;
}

}  // namespace detail

Shard Shard::local_from_env() {
  const std::optional<detail::LocalRanks> local = detail::local_ranks();
  if (local) return local->shard;
  if (from_env().world_size == 1) return {};
  detail::fail("this process is one of several ranks, but its launcher does not set LOCAL_RANK");
}

// mpirun may run inside a step of Slurm's, and torchrun inside either, once for each of its ranks.
Shard Shard::from_env() {
  using namespace detail;
  const bool is_partial = is_set("RANK") != is_set("WORLD_SIZE");
  const std::optional<Report> torch = is_partial ? std::nullopt : report_of("RANK", "WORLD_SIZE");
  const bool is_launched = is_set("TORCHELASTIC_RUN_ID") || is_set("LOCAL_RANK");
  if (torch && is_launched && torch->shard.world_size > 1 && is_under_pmi_port())
    return torch->shard;
  std::optional<Report> outer = mpi_report();
  if (!outer) outer = slurm_report();
  if (is_partial) return completed_by(outer);
  if (!torch) return outer ? outer->shard : Shard();
  if (outer && outer->shard.world_size > 1 && !torch->agrees_with(*outer)) {
    const int inner_size = torch->shard.world_size;
    const int outer_size = outer->shard.world_size;
    const bool is_nested = inner_size > outer_size || (is_launched && inner_size == outer_size) ||
                           (is_set("TORCHELASTIC_RUN_ID") && inner_size > 1);
    if (!is_nested) refuse_both(*torch, *outer);
  }
  return torch->shard;
}

}  // namespace hodcart
