#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <hodcart/files.hpp>
#include <numeric>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

constexpr std::int64_t mib = 1 << 20;

// These two use no ATen kernel, because OpenMP leaks when its number of threads changes.
at::Tensor counting(std::int64_t bytes) {
  at::Tensor tensor = at::empty({bytes / 4}, at::kInt);
  std::iota(tensor.data_ptr<int>(), tensor.data_ptr<int>() + tensor.numel(), 0);
  return tensor;
}

bool are_equal(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && std::memcmp(a.data_ptr(), b.data_ptr(), a.nbytes()) == 0;
}

/// Sets libtorch's threads, and so those of a load.
class Threads {
 public:
  explicit Threads(int count) { at::set_num_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { at::set_num_threads(before_); }

 private:
  int before_ = at::get_num_threads();
};

}  // namespace

TEST_CASE("a large tensor is read whole by any number of threads") {
  const testing::Folder folder;
  const Format format = GENERATE(Format::torch, Format::t7, Format::safetensors, Format::npz);
  Dict saved;
  for (const std::int64_t bytes : {mib / 2, mib / 2 + 4, 4 * mib - 4, 4 * mib, 9 * mib + 4}) {
    saved.set(std::to_string(bytes), counting(bytes));
  }
  save(saved, folder / "file", {.format = format});
  for (const int count : {1, 2, 5}) {
    const Threads threads(count);
    for (const Value& loaded :
         {load(folder / "file"), deserialize(testing::bytes_of(folder / "file"))}) {
      for (const auto& [name, tensor] : saved) {
        CHECK(are_equal(loaded[name].as<at::Tensor>(), tensor.as<at::Tensor>()));
      }
    }
  }
}

TEST_CASE("a changed byte is found in whichever thread's chunk it lies") {
  std::string bytes = serialize(counting(9 * mib));
  const Threads threads(4);
  for (std::int64_t place = 4096; place < 9 * mib + 1; place += mib - 512) {
    bytes[place] ^= 1;
    CHECK_ERROR(damaged, "CRC mismatch", deserialize(bytes));
    bytes[place] ^= 1;
  }
}

TEST_CASE("progress is heard on the caller's thread, which may stop the load") {
  const testing::Folder folder;
  const auto path = folder / "file";
  save(counting(50 * mib), path);
  const Threads threads(4);

  std::vector<std::uint64_t> heard;
  const auto listen = [&, caller = std::this_thread::get_id()](std::uint64_t done, std::uint64_t) {
    CHECK(std::this_thread::get_id() == caller);
    heard.push_back(done);
  };
  (void)load(path, {.progress = listen});
  REQUIRE_FALSE(heard.empty());
  CHECK(std::ranges::is_sorted(heard));
  CHECK(heard.back() >= 48 * mib);
  CHECK(heard.back() <= 50 * mib);

  CHECK_ERROR(damaged, "enough", load(path, {.progress = [](auto...) { throw Error("enough"); }}));
}

TEST_CASE("a file that shrinks between two large tensors is an error") {
  const testing::Folder folder;
  const auto path = folder / "file.safetensors";
  save(Dict{{"a", counting(16 * mib)}, {"b", counting(16 * mib)}}, path);
  const Threads threads(4);
  const auto shrink = [&](auto...) { std::filesystem::resize_file(path, 20 * mib); };
  CHECK_ERROR(changed, "cut short while it was being read", load(path, {.progress = shrink}));
}
