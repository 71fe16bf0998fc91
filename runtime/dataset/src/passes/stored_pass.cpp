// A stored pass is a folder, named by its key, with a folder for each part of the examples. A part
// gets its name by a rename once it is whole, so one that has the name can be trusted. A process
// claims a part with a lock, which only saves work: two that compute the same one do no harm.

#include "stored_pass.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/waits.hpp>
#include <set>
#include <thread>

#include "part_files.hpp"
#include "pass_key.hpp"

namespace hodcart::detail {
namespace {

/// Where each part starts, and then the end. Every process that has the key cuts alike.
std::vector<std::int64_t> part_starts(const PassRunner& runner, double bytes) {
  constexpr double fewest_parts = 16;  // For ranks to share, and for a kill to lose little.
  constexpr double part_bytes = 64 << 20;
  constexpr double part_examples = 1 << 18;
  constexpr double most_files = 8192;  // Each is mapped, and a process may have 65,530 mappings.
  const std::int64_t size = runner.size();
  const double wanted =
      std::max({fewest_parts, bytes / part_bytes, static_cast<double>(size) / part_examples});
  const double allowed =
      std::max(most_files / static_cast<double>(part_file_count(*runner.schema())), 1.0);
  const std::int64_t parts = std::min(static_cast<std::int64_t>(std::min(wanted, allowed)), size);

  std::vector<std::int64_t> starts{0};
  const bool has_many_blocks = runner.blocks() && std::ssize(runner.blocks()->list) >= parts;
  for (std::int64_t part = 1; part <= parts; ++part) {
    auto end = static_cast<std::int64_t>(static_cast<__int128_t>(size) * part / parts);
    if (has_many_blocks)
      end = std::ranges::lower_bound(runner.blocks()->list, end, {}, &Block::end)->end;
    if (end > starts.back()) starts.push_back(end);
  }
  return starts;
}

CacheEntry::NameTest is_file_of_pass(const std::shared_ptr<const Schema>& schema) {
  return [schema](const std::string& name) {
    return (name.starts_with("part-") && name.ends_with(".claim")) || is_part_file(*schema, name);
  };
}

/// A pass's folder, which goes with this object if no later start could use it.
class PassFolder {
 public:
  PassFolder(const std::filesystem::path& folder, bool is_private, bool is_kept)
      : path(folder), entry_(std::in_place, folder, is_private), remover_(is_kept ? 0 : getpid()) {}
  PassFolder(const PassFolder&) = delete;
  PassFolder& operator=(const PassFolder&) = delete;
  ~PassFolder() {
    entry_.reset();
    if (remover_ == getpid()) CacheEntry::remove(path, [](const std::string&) { return true; });
  }

  const std::filesystem::path path;

 private:
  std::optional<CacheEntry> entry_;
  pid_t remover_;
};

/// The filters and columns that this process has used. Two filters of one table look like two
/// versions of one, and would otherwise remove each other at every start.
class UsedResults {
 public:
  // It is never destroyed, because a pass may outlive the statics.
  static UsedResults& all() {
    static auto* const used = new UsedResults;
    return *used;
  }

  void add(std::string name) {
    const std::lock_guard lock(mutex_);
    names_.insert(std::move(name));
  }
  [[nodiscard]] bool contains(const std::string& name) {
    const std::lock_guard lock(mutex_);
    return names_.contains(name);
  }

 private:
  ForkSafeMutex mutex_;
  std::set<std::string> names_;
};

class StoredPass {
 public:
  StoredPass(const PassWork& work, const PassOptions& options, PassRunner& runner)
      : work_(work),
        options_(options),
        runner_(runner),
        key_(work, options, runner),
        is_in_disk_cache_(options.cache.empty()),
        root_(on_disk([&] { return is_in_disk_cache_ ? disk_cache_folder() : users_folder(); })),
        folder_(on_disk([&] {
          return std::make_shared<const PassFolder>(root_ / key_.name(), is_in_disk_cache_,
                                                    key_.is_reusable());
        })),
        starts_(part_starts(runner, key_.estimated_bytes())),
        stored_(starts_.size() - 1),
        is_counted_(stored_.size()) {}

  PassResult finish() && {
    for (auto pause = std::chrono::milliseconds(1); !open_finished_parts();) {
      if (compute_unclaimed_parts()) continue;
      WaitsEndWhen::check();
      std::this_thread::sleep_for(pause);
      pause = std::min(2 * pause, std::chrono::milliseconds(50));
    }
    if (has_computed_) remove_leftovers();
    report_skipped();
    PassResult result{runner_.schema(), runner_.size(), runner_.is_in_order(), {}, key_.name(),
                      key_.subject(),   folder_};
    if (!work_.replaces_dataset) UsedResults::all().add(key_.name());
    for (std::optional<StoredPart>& part : stored_) result.parts.push_back(std::move(part->part));
    return result;
  }

 private:
  struct Claim {
    std::size_t part;
    FileLock lock;
  };

  [[nodiscard]] std::filesystem::path users_folder() const {
    if (&file_system_of(options_.cache) != &local_files())
      fail_unsupported("a cache is a local folder");
    return std::filesystem::absolute(options_.cache);
  }

  [[nodiscard]] std::filesystem::path path_of(std::size_t part) const {
    return folder_->path / fmt::format("part-{:05}", part);
  }

  template <class Action>
  std::invoke_result_t<Action> on_disk(Action action) const {
    try {
      return action();
    } catch (const Error& error) {
      refuse_storing(error.what(),
                     error.kind() == ErrorKind::not_found ? ErrorKind::system : error.kind());
    }
  }

  [[noreturn]] void refuse_storing(std::string_view why, ErrorKind kind = ErrorKind::system) const {
    fail_as(kind, work_.name, " cannot store its result in ",
            is_in_disk_cache_ ? "the disk cache" : quote(options_.cache.native()), ": ", why,
            "; name a folder that has the space in `.cache`");
  }

  /// Returns whether all are finished. One that has lost a file is removed, to be made again.
  bool open_finished_parts() {
    for (std::size_t part = 0; part < stored_.size(); ++part) {
      if (stored_[part] || !is_folder(path_of(part))) continue;
      if (std::optional<StoredPart> opened = open_part(path_of(part), runner_.schema())) {
        stored_[part].emplace(std::move(*opened));
        if (!is_counted_[part]) runner_.count_done(starts_[part + 1] - starts_[part]);
        is_counted_[part] = true;
      } else {
        remove_damaged(part);
      }
    }
    return std::ranges::all_of(stored_, &std::optional<StoredPart>::has_value);
  }

  // Under the claim, nobody can be putting a sound part in its place.
  void remove_damaged(std::size_t part) {
    const std::optional<FileLock> claim = on_disk([&] { return try_claim(part); });
    if (!claim || open_part(path_of(part), runner_.schema())) return;
    CacheEntry::remove_files(path_of(part), is_file_of_pass(runner_.schema()));
    if (is_counted_[part] || is_folder(path_of(part))) {
      fail_damaged(printable(path_of(part).native()),
                   ": it is damaged; delete it, and it is made again");
    }
  }

  [[nodiscard]] std::optional<FileLock> try_claim(std::size_t part) const {
    return FileLock::attempt(path_of(part).native() + ".claim", FileLock::Mode::exclusive);
  }

  /// Returns whether there was any.
  bool compute_unclaimed_parts() {
    std::deque<Claim> claims;
    std::optional<PartWriter> writer;
    std::size_t next = 0;
    bool has_claimed = false;
    const auto claim_next = [&]() -> std::optional<PassRange> {
      for (; next < stored_.size(); ++next) {
        if (stored_[next] || is_folder(path_of(next))) continue;
        prepare_to_compute();
        std::optional<FileLock> lock = on_disk([&] { return try_claim(next); });
        if (!lock || is_folder(path_of(next))) continue;
        has_claimed = true;
        claims.push_back({next, std::move(*lock)});
        ++next;
        return PassRange{starts_[next - 1], starts_[next]};
      }
      return std::nullopt;
    };
    runner_.run(claim_next, [&](PassChunk& chunk, bool ends_part) {
      const std::size_t part = claims.front().part;
      on_disk([&] { write(part, writer, chunk, ends_part); });
      if (!ends_part) return;
      is_counted_[part] = true;
      writer.reset();
      claims.pop_front();
    });
    return has_claimed;
  }

  void write(std::size_t part, std::optional<PartWriter>& writer, PassChunk& chunk,
             bool ends_part) {
    skipped_here_ += std::ssize(chunk.failures);
    if (is_in_disk_cache_ &&
        !quota_.take(chunk.part.results->bytes() + chunk.part.indices.size())) {
      fail_system("it is full, by HODCART_CACHE_BYTES or by its disk");
    }
    try {
      if (!writer) writer.emplace(path_of(part), runner_.schema());
      writer->add(chunk);
      if (ends_part) writer->commit();
    } catch (const Error&) {
      // Where locks do not reach, another process may have finished, and cleared up.
      if (!is_folder(path_of(part))) throw;
    }
  }

  void prepare_to_compute() {
    if (std::exchange(has_computed_, true)) return;
    if (!work_.advice_against_random.empty()) key_.refuse_unrepeatable(work_, runner_);
    for (const FolderEntry& entry : on_disk([&] { return list_folder(root_); })) {
      if (!entry.is_folder || !key_.supersedes(entry.name)) continue;
      if (UsedResults::all().contains(entry.name)) continue;
      CacheEntry::remove(root_ / entry.name, is_file_of_pass(runner_.schema()));
    }
    // A sample is rough, so this refuses only what has no chance.
    const auto missing = static_cast<double>(std::ranges::count(is_counted_, false));
    const double needed = key_.estimated_bytes() * missing / static_cast<double>(stored_.size());
    std::error_code unknown;
    const auto space = is_in_disk_cache_
                           ? static_cast<double>(disk_cache_space())
                           : static_cast<double>(std::filesystem::space(root_, unknown).available);
    if (needed > 4 * space) {
      refuse_storing(fmt::format("it needs about {:.0f} bytes, and has {:.0f}", needed, space));
    }
  }

  void remove_leftovers() const {
    for (const FolderEntry& entry : on_disk([&] { return list_folder(folder_->path); })) {
      if (entry.name.starts_with("part-") && entry.name.find(".unfinished-") != std::string::npos) {
        CacheEntry::remove_files(folder_->path / entry.name, is_file_of_pass(runner_.schema()));
      }
    }
  }

  void report_skipped() const {
    std::int64_t skipped = 0;
    for (const std::optional<StoredPart>& part : stored_) skipped += part->skipped;
    const std::string report = concat(work_.name, " has skipped ", skipped,
                                      " bad examples, which the files @skipped.npy in ",
                                      printable(folder_->path.native()), " list");
    if (skipped > options_.max_skipped) {
      fail_damaged(report, " (that is more than max_skipped, ", options_.max_skipped, ')');
    }
    if (skipped > skipped_here_) log_line(report);
  }

  const PassWork& work_;
  const PassOptions& options_;
  PassRunner& runner_;
  const PassKey key_;
  const bool is_in_disk_cache_;
  const std::filesystem::path root_;
  const std::shared_ptr<const PassFolder> folder_;
  const std::vector<std::int64_t> starts_;
  std::vector<std::optional<StoredPart>> stored_;
  std::vector<bool> is_counted_;  // Whether the progress has a part, as it has those made here.
  DiskQuota quota_;
  bool has_computed_ = false;
  std::int64_t skipped_here_ = 0;
};

}  // namespace

PassResult run_stored_pass(const PassWork& work, const PassOptions& options, PassRunner& runner) {
  return StoredPass(work, options, runner).finish();
}

std::optional<PassResult> run_pass_if_reusable(const PassWork& work) try {
  Provenance provenance;
  work.dataset.add_provenance(provenance);
  if (!provenance.user_code.empty()) return std::nullopt;
  return run_pass(work, {}, /*is_stored=*/true);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace hodcart::detail
