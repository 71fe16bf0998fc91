#include "heap.hpp"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <bit>
#include <boost/intrusive/list.hpp>
#include <deque>
#include <map>

#include "shared_memory.hpp"

namespace hodcart::detail::ipc {
namespace {

constexpr std::uint64_t arena_bytes = 2 << 20;
constexpr int ticks_kept_idle = 4;

std::uint64_t round_up(std::uint64_t number, std::uint64_t unit) {
  return (number + unit - 1) / unit * unit;
}

/// There are four sizes to each doubling. A page that is never touched takes no memory.
std::uint64_t block_size_for(std::uint64_t bytes) {
  return round_up(std::max<std::uint64_t>(bytes, 1),
                  std::max<std::uint64_t>(std::bit_floor(bytes) / 4, block_alignment));
}

struct File {
  Descriptor descriptor = new_memory_file(0);
  std::uint64_t bytes = 0;
  bool may_grow = true;  // Not if it has lost blocks, which are freed only with the whole of it.
};

using Hook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
class Segment;
/// The segments of one block size that have room, with the last to get some first.
using Vacancies = boost::intrusive::list<Segment, boost::intrusive::constant_time_size<false>>;

class Segment final : public Hook, public BlockOwner {
 public:
  Segment(std::uint64_t id, std::uint64_t block_size, std::shared_ptr<File> file, Vacancies& home);

  Block& take();
  void take_back(Block& block) noexcept override;
  Block* find(const Reference& reference);
  void disown() noexcept;
  /// Nothing here may hold any of it. It destroys this object.
  void remove() noexcept;

  [[nodiscard]] SegmentPlace place() const {
    return {file_->descriptor.get(), offset_, memory_.bytes()};
  }
  [[nodiscard]] bool is_idle() const { return held_ == 0; }

  int idle_ticks = 0;

 private:
  struct Cut : Block {
    Cut* next_free = nullptr;
  };

  std::uint64_t id_;
  std::uint64_t block_size_;
  std::uint64_t most_blocks_;
  std::shared_ptr<File> file_;
  std::uint64_t offset_;
  Mapping memory_;
  Vacancies& home_;
  std::deque<Cut> blocks_;
  Cut* free_ = nullptr;
  std::int64_t held_ = 0;
  bool has_lost_blocks_ = false;
};

struct Heap {
  std::map<std::uint64_t, Vacancies> by_block_size;
  std::map<std::uint64_t, Segment> segments;
  std::vector<std::weak_ptr<File>> files;
  std::uint64_t last_id = 0;
  int outboxes = 0;
};

Heap& heap() {
  static auto* const never_destroyed = new Heap;
  return *never_destroyed;
}

Segment::Segment(std::uint64_t id, std::uint64_t block_size, std::shared_ptr<File> file,
                 Vacancies& home)
    : id_(id),
      block_size_(block_size),
      most_blocks_(std::max<std::uint64_t>(arena_bytes / block_size, 1)),
      file_(std::move(file)),
      offset_(file_->bytes),
      home_(home) {
  const std::uint64_t bytes = round_up(most_blocks_ * block_size, getpagesize());
  grow(file_->descriptor, offset_ + bytes);
  file_->bytes += bytes;
  memory_ = Mapping(file_->descriptor, offset_, bytes);
  free_ = &blocks_.emplace_back();
  free_->data = memory_.data();
  home_.push_front(*this);
}

Block& Segment::take() {
  if (free_ == nullptr) {
    char* data = memory_.data() + blocks_.size() * block_size_;
    free_ = &blocks_.emplace_back();
    free_->data = data;
  }
  Cut& block = *std::exchange(free_, free_->next_free);
  if (free_ == nullptr && blocks_.size() == most_blocks_) unlink();
  ++held_;
  idle_ticks = 0;
  block.owner = this;
  block.segment = id_;
  block.offset = block.data - memory_.data();
  block.holds = 1;
  block.forks = fork_count();
  return block;
}

void Segment::take_back(Block& block) noexcept {
  if (block.is_lost) {
    has_lost_blocks_ = true;
    file_->may_grow = false;
  } else {
    auto& cut = static_cast<Cut&>(block);
    cut.next_free = std::exchange(free_, &cut);
    unlink();
    home_.push_front(*this);
  }
  if (--held_ > 0) return;
  has_lost_blocks_ || heap().outboxes == 0 ? remove() : request_tick();
}

Block* Segment::find(const Reference& reference) {
  const std::uint64_t index = reference.offset / block_size_;
  const bool is_held = reference.offset % block_size_ == 0 && index < blocks_.size() &&
                       blocks_[index].holds > 0 && reference.bytes <= block_size_;
  return is_held ? &blocks_[index] : nullptr;
}

void Segment::disown() noexcept {
  unlink();
  has_lost_blocks_ = true;
  file_->may_grow = false;
}

void Segment::remove() noexcept {
  // Its file may have other segments, or a mapping in a process that is slow to learn of this.
  if (!has_lost_blocks_) memory_.discard();
  const std::uint64_t id = id_;
  heap().segments.erase(id);
  for_each_endpoint([id](Endpoint& endpoint) { endpoint.forget_segment(id); });
}

std::size_t most_files() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<rlim_t>(descriptors.rlim_cur / 8, 1, 256);
}

std::shared_ptr<File> file_for_segment(std::uint64_t block_size) {
  std::vector<std::weak_ptr<File>>& files = heap().files;
  std::erase_if(files, [](const auto& file) { return file.expired(); });
  std::shared_ptr<File> smallest;
  if (files.size() >= most_files()) {
    for (const std::weak_ptr<File>& known : files) {
      std::shared_ptr<File> file = known.lock();
      if (file->may_grow && (!smallest || file->bytes < smallest->bytes))
        smallest = std::move(file);
    }
  }
  // Under `ulimit -f` a file that has grown would refuse what a new one takes.
  const std::uint64_t bytes = round_up(std::max(block_size, arena_bytes), getpagesize());
  if (smallest && smallest->bytes + bytes > file_size_limit()) smallest = nullptr;
  if (!smallest) files.push_back(smallest = std::make_shared<File>());
  return smallest;
}

// The kernel promises any amount of this memory, and kills the process that touches too much.
void refuse_impossible(std::uint64_t bytes) {
  struct sysinfo machine{};
  sysinfo(&machine);
  const std::uint64_t most = std::min<std::uint64_t>(
      (std::uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit, most_mapped_bytes);
  if (bytes > most)
    fail_unsupported("cannot make ", bytes, " bytes of shared memory: the most is ", most);
}

void remove_idle(c10::function_ref<bool(Segment&)> is_due) noexcept {
  auto& segments = heap().segments;
  for (auto next = segments.begin(); next != segments.end();) {
    Segment& segment = next++->second;
    if (segment.is_idle() && is_due(segment)) segment.remove();
  }
}

}  // namespace

Block& allocate(std::uint64_t bytes) {
  if (bytes > most_mapped_bytes) refuse_impossible(bytes);
  const std::uint64_t size = block_size_for(bytes);
  Vacancies& vacancies = heap().by_block_size[size];
  if (vacancies.empty()) for_each_endpoint([](Endpoint& endpoint) { endpoint.collect_releases(); });
  if (vacancies.empty()) {
    refuse_impossible(bytes);
    const std::uint64_t id = ++heap().last_id;
    heap().segments.try_emplace(id, id, size, file_for_segment(size), vacancies);
  }
  return vacancies.front().take();
}

Block& hold_own(const Reference& reference) {
  const auto segment = heap().segments.find(reference.segment);
  Block* block = segment == heap().segments.end() ? nullptr : segment->second.find(reference);
  if (block == nullptr) {
    fail_damaged("it gives back ", reference.bytes, " bytes at offset ", reference.offset,
                 " of segment ", reference.segment, ", which this process has not lent");
  }
  ++block->holds;
  return *block;
}

SegmentPlace place_of(const Block& own) { return static_cast<const Segment*>(own.owner)->place(); }

void count_outboxes(int change) noexcept {
  heap().outboxes += change;
  if (heap().outboxes == 0) remove_idle([](Segment& /*segment*/) { return true; });
}

void trim_heap() noexcept {
  remove_idle([](Segment& segment) {
    request_tick();
    return ++segment.idle_ticks >= ticks_kept_idle;
  });
}

void disown_heap() noexcept {
  for (auto& [id, segment] : heap().segments) segment.disown();
  count_outboxes(-heap().outboxes);
}

}  // namespace hodcart::detail::ipc
