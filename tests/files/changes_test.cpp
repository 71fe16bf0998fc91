// A tensor that changes during a save.

#include <hodcart/detail/contents.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

constexpr std::int64_t past_first_progress = 5 << 20;

}  // namespace

TEST_CASE("a save fails, and leaves the old file, if a tensor changes before its last byte") {
  const Format format =
      GENERATE(Format::torch, Format::torch_legacy, Format::t7, Format::safetensors, Format::npz);
  const std::string key = GENERATE("written", "middle", "unwritten");
  const testing::Folder folder;
  const auto path = folder.write("run", "old");
  const Dict state{{"written", at::ones({10})},
                   {"middle", at::ones({2 * past_first_progress})},
                   {"unwritten", at::ones({10, 2}).select(1, 1)}};
  // As SGD's writes, this one passes autograd's version counter by.
  const auto change = [&](std::uint64_t, std::uint64_t) {
    ++*state[key].as<at::Tensor>().mutable_data_ptr<float>();
  };
  CHECK_ERROR(changed, '"' + key + "\" changed while it was being saved",
              save(state, path, {.format = format, .progress = change}));
  CHECK((testing::bytes_of(path) == "old"));
}

TEST_CASE("a change that is undone, a new shape and a new storage are changes too") {
  const testing::Folder folder;
  const at::Tensor first = at::ones({past_first_progress});
  at::Tensor second = at::ones({past_first_progress, 2});
  int calls = 0;
  std::function<void()> change;
  SECTION("undone") {
    change = [&] { second.add_(calls == 1 ? 1 : calls == 2 ? -1 : 0); };
  }
  SECTION("reshaped") {
    change = [&] { second.unsqueeze_(0); };
  }
  SECTION("replaced") {
    change = [&] { second.set_data(at::zeros({1})); };
  }
  SECTION("grown") {
    change = [&] { first.resize_({4 * past_first_progress}); };
  }
  CHECK_ERROR(changed, "changed while",
              save(List{first, second}, folder / "m.pt", {.progress = [&](auto, auto) {
                     ++calls;
                     change();
                   }}));
  CHECK(folder.size() == 0);
}

TEST_CASE("a change to rows that are not saved is none") {
  const testing::Folder folder;
  const at::Tensor table = at::ones({2, past_first_progress});
  save(table[0], folder / "m.pt", {.progress = [&](auto, auto) { table[1].add_(1); }});
  CHECK(testing::total(table[1]) > past_first_progress);
  CHECK(load(folder / "m.pt").as<at::Tensor>().equal(table[0]));
}

TEST_CASE("the sum that a device takes changes with any element, and only with those") {
  const at::ScalarType dtype = GENERATE(at::kByte, at::kBFloat16, at::kFloat, at::kComplexDouble);
  const at::Tensor table = at::zeros({7, 9}, dtype);
  const at::Tensor part =
      std::array{table, table.t(), table[1], table.slice(1, 1, 8, 2), table[2][3]}.at(
          GENERATE(range(0, 5)));
  const auto sum = [&] {
    const at::Tensor total = at::zeros({}, at::kLong);
    hodcart::detail::add_words(part, total);
    return total.item<std::int64_t>();
  };
  for (std::int64_t i = 0; i < table.numel(); ++i) {
    table.zero_().view({-1})[i].fill_(1);
    CHECK((sum() != 0) == part.ne(0).any().item<bool>());
  }
}
