#include <ATen/ops/_nested_tensor_from_tensor_list.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/quantize_per_tensor.h>

#include <hodcart/files.hpp>

#include "support/views.hpp"

using namespace hodcart;

namespace {

std::vector<at::Tensor> saved_and_loaded(const std::vector<at::Tensor>& views, Format format) {
  const Value back = deserialize(serialize(views, {.format = format}));
  std::vector<at::Tensor> loaded(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    loaded[i] =
        (format == Format::torchscript ? back[std::to_string(i)] : back[i]).as<at::Tensor>();
  }
  return loaded;
}

}  // namespace

TEST_CASE("a file holds what random views reach, shared as it was, and nothing else") {
  for (unsigned seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    const std::vector<at::Tensor> views = testing::random_views(seed);
    const bool fits_lua = std::ranges::all_of(views, [](const at::Tensor& view) {
      return view.dim() > 0 && view.numel() > 0 && view.scalar_type() == at::kInt;
    });
    constexpr std::array formats{Format::torch, Format::torch_legacy, Format::t7, Format::t7_ascii,
                                 Format::torchscript};
    testing::require_just_what_is_reached(
        views, saved_and_loaded(views, formats.at(seed % (fits_lua ? 5 : 2))));
  }
}

TEST_CASE("everyday views take no more room than their elements") {
  const Format format =
      GENERATE(Format::torch, Format::torch_legacy, Format::t7, Format::torchscript);
  const at::Tensor table = at::arange(1'000'000, at::kFloat).view({1000, 1000});
  const auto elements_kept = [&](const std::vector<at::Tensor>& views) {
    const std::vector<at::Tensor> loaded = saved_and_loaded(views, format);
    for (std::size_t i = 0; i < views.size(); ++i) CHECK(loaded[i].equal(views[i]));
    return loaded[0].storage().nbytes() / sizeof(float);
  };
  CHECK(elements_kept({table[7].slice(0, 100, 350)}) == 250);
  CHECK(elements_kept({table[0], table[999]}) == 2000);
  CHECK(elements_kept({table.select(1, 3)}) == 1000);
  CHECK(elements_kept({table.slice(0, 0, 1000, 100).slice(1, 0, 1000, 300)}) == 40);
  CHECK(elements_kept({table.slice(1, 0, 2), table.slice(1, 1, 3)}) == 3000);
  CHECK(elements_kept({table.select(1, 0), table.select(1, 900).slice(0, 0, 10)}) == 1010);
  CHECK(elements_kept({table.select(1, 5).unfold(0, 10, 1)}) == 1000);
  CHECK(elements_kept({table[5][5].expand({300, 300})}) == 1);

  const at::Tensor pictures = table.view({100, 10, 10, 100}).permute({0, 3, 1, 2}).slice(0, 4, 6);
  CHECK(saved_and_loaded({pictures}, format)[0].strides() == pictures.strides());
  const std::vector<at::Tensor> thirds = table.chunk(3, 1);
  CHECK(saved_and_loaded(thirds, format)[1].strides() == thirds[1].strides());
}

TEST_CASE("the parts of sparse, quantized and nested tensors are cut too") {
  const at::Tensor big = at::arange(100'000, at::kFloat);
  const at::Tensor sparse =
      at::_sparse_coo_tensor_unsafe(at::arange(100'000).slice(0, 2, 4).view({1, 2}),
                                    big.slice(0, 7, 9), {5}, at::TensorOptions(at::kSparse));
  const at::Tensor quantized =
      at::quantize_per_tensor(big, 500, 0, at::kQUInt8).slice(0, 50'000, 50'010);
  const at::Tensor nested =
      at::_nested_tensor_from_tensor_list({big.view({2, -1}), big.view({2, -1}).slice(0, 1)})
          .chunk(5000, -1)[3];
  const std::string bytes = serialize(List{sparse, quantized, nested});
  CHECK(bytes.size() < 4000);
  const Value back = deserialize(bytes);
  CHECK(back[0].as<at::Tensor>().to_dense().equal(sparse.to_dense()));
  CHECK(back[1].as<at::Tensor>().equal(quantized));
  CHECK(back[2].as<at::Tensor>().unbind()[1].equal(nested.unbind()[1]));
}

TEST_CASE("a storage that is saved itself stays whole") {
  const at::Tensor base = at::arange(10);
  const Value back =
      deserialize(serialize(List{base.slice(0, 3, 5), TypedStorage{base.storage(), at::kLong}}));
  CHECK(back[0].as<at::Tensor>().storage_offset() == 3);
  CHECK(back[0].as<at::Tensor>().storage().is_alias_of(back[1].as<c10::Storage>()));
}
