// Files that release 0.1 wrote, and from 0.2 those in NumPy's formats. Later releases must open
// them, whole.

#include <torch/nn/module.h>
#include <torch/optim/adamw.h>

#include <hodcart/params.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;

namespace {

std::filesystem::path stored(const char* name) {
  return std::filesystem::path(__FILE__).parent_path() / "stored" / name;
}

at::Tensor stored_table() { return at::arange(24, at::kFloat).view({4, 6}); }

}  // namespace

TEST_CASE("values of the first release open in every format") {
  const Value value = load(stored(GENERATE("torch.pt", "legacy.pt", "binary.t7", "ascii.t7")));
  const auto column = value["column"].as<at::Tensor>();
  CHECK(column.equal(stored_table().select(1, 2)));
  CHECK(value["turned"].as<at::Tensor>().equal(stored_table().t()));
  CHECK(value["turned"].as<at::Tensor>().is_alias_of(column));
  CHECK((serialize(value["list"]) == serialize(List{1, "a", 0.5})));
  CHECK(value["inner"]["n"].as<at::Tensor>().equal(at::arange(3)));

  const Value flat = load(stored("flat.safetensors"));
  CHECK(flat["column"].as<at::Tensor>().equal(column));
  CHECK(metadata(flat).at("a") == "b");
}

TEST_CASE("the first release's TorchScript list and tied optimiser load") {
  torch::nn::Module tied;
  const at::Tensor weight = tied.register_parameter("in", at::zeros({6}));
  tied.register_parameter("mid", at::zeros({6}));
  tied.register_parameter("out", weight);
  const at::Tensor seen = tied.register_buffer("seen", at::zeros({3}, at::kLong));
  load_params(tied, stored("script.pt"));
  CHECK((weight.equal(stored_table()[0]) && seen.equal(at::arange(3))));

  torch::optim::AdamW adamw(tied.parameters());
  load_state_dict(adamw, load(stored("tied_optimizer.pt")));
  CHECK(adamw.state().size() == 2);
  CHECK(adamw.param_groups()[0].options().get_lr() == 0.25);
}

TEST_CASE("what the first release wrote but could not read opens too") {
  const Value awkward = load(stored("awkward.pt"));
  const at::Tensor matrix = awkward[0].as<at::Tensor>().to_dense();
  CHECK(awkward[1].as<at::Tensor>().to_dense().equal(matrix.mm(matrix)));
  CHECK(awkward[3].as<at::Tensor>().requires_grad());
}

TEST_CASE("NumPy's formats open") {
  CHECK(load(stored("turned.npy")).as<at::Tensor>().equal(stored_table().t()));
  const Value arrays = load(stored("arrays.npz"));
  CHECK(arrays["column"].as<at::Tensor>().equal(stored_table().select(1, 2)));
  CHECK(arrays["inner.n"].as<at::Tensor>().equal(at::arange(3)));
}

TEST_CASE("the torch files that the first release wrote under NumPy's names open") {
  const testing::Folder folder;
  const auto path = folder.write(GENERATE("x.npy", "x.npz"), testing::bytes_of(stored("torch.pt")));
  CHECK(load(path)["turned"].as<at::Tensor>().equal(stored_table().t()));
}
