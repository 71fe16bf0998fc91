#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/quantize_per_tensor.h>
#include <c10/core/InferenceMode.h>

#include <hodcart/handoff.hpp>

#include "support/views.hpp"

using namespace hodcart;

namespace {

at::Tensor through(Handoff mode, const at::Tensor& tensor) {
  return std::get<0>(unpack<at::Tensor>(pack(mode, tensor)));
}

struct Row {
  at::Tensor elements;
};

}  // namespace

template <>
struct hodcart::Codec<Row> {
  static at::Tensor encode(const Row& row) { return row.elements; }
  static Row decode(const at::Tensor& elements) { return {elements.view({-1})}; }
};

TEST_CASE("a copy holds what random views reach, shared as it was, and nothing else") {
  for (unsigned seed = 1000; seed < 1300; ++seed) {
    CAPTURE(seed);
    const std::vector<at::Tensor> views = testing::random_views(seed);
    testing::require_just_what_is_reached(
        views, std::get<0>(unpack<std::vector<at::Tensor>>(pack(Handoff::copy, views))));
  }
}

TEST_CASE("a copy of a view takes only its elements, unless a later value needs more") {
  const at::Tensor table = at::arange(10'000.0).view({100, 100});
  CHECK(through(Handoff::copy, table[3]).storage().nbytes() == 400);
  const auto [row, all] =
      unpack<at::Tensor, Value>(pack(Handoff::copy, table[3], Value(List{table})));
  CHECK(row.is_alias_of(all[0].as<at::Tensor>()));
  CHECK(row.storage_offset() == 300);
}

TEST_CASE("a Codec inside a container never sees the writer's memory") {
  const at::Tensor table = at::ones({4, 4});
  const at::Tensor first = table[0];
  const auto [plain, rows] = unpack<at::Tensor, std::vector<Row>>(
      pack(Handoff::copy, first, std::vector<Row>{{first}, {table[1]}}));
  for (const Row& row : rows) CHECK((row.elements.is_alias_of(plain) && !plain.is_alias_of(table)));
}

TEST_CASE("a copy clones each storage once, so views still alias") {
  const at::Tensor base = at::arange(12.0).view({3, 4});
  const auto [whole, column, storage] = unpack<at::Tensor, at::Tensor, c10::Storage>(
      pack(Handoff::copy, base, base.select(1, 2), base.storage()));
  CHECK_FALSE(whole.is_alias_of(base));
  CHECK(column.is_alias_of(whole));
  CHECK(storage.is_alias_of(whole.storage()));
  CHECK(column.strides() == at::IntArrayRef{4});
  column.zero_();
  CHECK(testing::total(whole) == 66 - 18);
  CHECK(testing::total(base) == 66);
}

TEST_CASE("a copy is a leaf that keeps requires_grad") {
  const at::Tensor leaf = at::ones({2}).requires_grad_();
  const at::Tensor copied = through(Handoff::copy, leaf * 2);
  CHECK(copied.requires_grad());
  CHECK(copied.is_leaf());
  copied.sum().backward();
  CHECK(copied.grad().defined());
  CHECK_FALSE(leaf.grad().defined());
}

TEST_CASE("a shared tensor is the same tensor, so a resize is seen") {
  const at::Tensor x = at::ones({2});
  through(Handoff::share, x).resize_({5});
  CHECK(x.numel() == 5);
}

TEST_CASE("undefined, meta, sparse and other unusual tensors travel in both modes") {
  const Handoff mode = EACH_HANDOFF;
  const bool shared = mode == Handoff::share;
  CHECK_FALSE(through(mode, at::Tensor()).defined());

  const at::Tensor meta = at::empty({2, 3}, at::kMeta).t();
  CHECK(through(mode, meta).is_meta());
  CHECK(through(mode, meta).strides() == meta.strides());
  CHECK(through(mode, meta).is_same(meta) == shared);

  for (const at::Tensor& sparse : {at::eye(3).to_sparse(), at::eye(3).to_sparse_csr()}) {
    const at::Tensor other = through(mode, sparse);
    CHECK(other.layout() == sparse.layout());
    CHECK(other.to_dense().equal(at::eye(3)));
    CHECK(other.values().is_alias_of(sparse.values()) == shared);
  }

  const at::Tensor conjugate =
      (at::ones({2}, at::kComplexFloat) * c10::complex<float>(1, 2)).conj();
  for (const at::Tensor& tensor : {conjugate, at::ones({0, 3}), at::ones({}, at::kBFloat16),
                                   at::quantize_per_tensor(at::arange(4.0), 0.5, 1, at::kQInt8),
                                   at::ones({1 << 20}, at::kByte)}) {
    CHECK(through(mode, tensor).equal(tensor));
    CHECK(through(mode, tensor).is_alias_of(tensor) == shared);
  }
}

TEST_CASE("a copy is an inference tensor exactly if its source is") {
  const at::Tensor ordinary = at::ones({2});
  at::Tensor inference;
  {
    const c10::InferenceMode mode;
    inference = at::ones({2});
    CHECK_FALSE(through(Handoff::copy, ordinary).is_inference());
  }
  CHECK(through(Handoff::copy, inference).is_inference());
}
