#include <torch/csrc/jit/serialization/pickle.h>
#include <torch/serialize.h>

#include <hodcart/files.hpp>
#include <hodcart/pickle.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;

TEST_CASE("a tensor table agrees with libtorch's, both ways") {
  const at::Tensor x = at::ones({2});
  const Value value =
      Dict{{"t", List{x, x}}, {"n", Tuple{200, -1, 70'000, 1LL << 40, 0.5, true, Value()}}};
  std::vector<at::Tensor> table{at::zeros({1})};
  const std::string ours = pickle(value, table);
  REQUIRE(table.size() == 2);
  const c10::IValue read = torch::jit::unpickle(ours.data(), ours.size(), nullptr, table);
  CHECK(serialize(from_ivalue(read)) == serialize(value));

  std::vector<at::Tensor> their_table;
  const std::vector<char> theirs = torch::jit::pickle(to_ivalue(value), &their_table);
  const Value back = unpickle({theirs.data(), theirs.size()}, their_table);
  CHECK(back["t"][1].as<at::Tensor>().is_same(x));
  CHECK(serialize(back) == serialize(value));
  CHECK_ERROR(damaged, "tensor 1, but the table has 0", unpickle(ours));
}

TEST_CASE("IValues get typed containers and keep identity") {
  const List shared{1, 2};
  const c10::IValue tuple = to_ivalue(Tuple{shared, shared, List{at::ones({1})}});
  CHECK(tuple.toTupleRef().elements()[0].isIntList());
  CHECK(tuple.toTupleRef().elements()[2].isTensorList());
  const Value back = from_ivalue(tuple);
  CHECK(back[0].as<List>().is(back[1].as<List>()));
  CHECK_ERROR(unsupported, R"("a" is an Object)", to_ivalue(Dict{{"a", Object("m.C")}}));
}

TEST_CASE("torch::load reads our list of tensors, and we read what libtorch saves") {
  const testing::Folder folder;
  const at::Tensor base = at::arange(6.0);
  const std::vector<at::Tensor> tensors{base, at::ones({2}).requires_grad_(), base.view({2, 3}).t(),
                                        at::ones({}, at::kLong), at::eye(2).to_sparse()};
  save(tensors, folder / "ours.pt", {.format = Format::torchscript});
  std::vector<at::Tensor> read;
  torch::load(read, (folder / "ours.pt").string());
  torch::save(tensors, (folder / "theirs.pt").string());
  const std::vector<char> pickled = torch::pickle_save(tensors);
  REQUIRE(read.size() == tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor expected = tensors[i].to_dense();
    CHECK(read[i].to_dense().equal(expected));
    CHECK(read[i].requires_grad() == tensors[i].requires_grad());
    CHECK(
        load(folder / "theirs.pt")[std::to_string(i)].as<at::Tensor>().to_dense().equal(expected));
    CHECK(deserialize({pickled.data(), pickled.size()})[i].as<at::Tensor>().to_dense().equal(
        expected));
  }
}
