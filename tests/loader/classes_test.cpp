#include "loader/examples.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

/// It has an example of each class.
std::shared_ptr<Dataset> labelled(const std::vector<std::string>& classes) {
  return make_dataset(std::ssize(classes),
                      {{.name = "kind", .dtype = at::kLong, .classes = classes}},
                      [](Row& row) { row.span<std::int64_t>(0)[0] = row.index(); });
}

std::shared_ptr<Dataset> times(std::int64_t factor, const std::shared_ptr<Dataset>& dataset,
                               const Field& field = {"kind", at::kLong}) {
  return transform(dataset, {field}, [=](const Dict& in, Row& out) {
    out.span<std::int64_t>(0)[0] = factor * in["kind"].as<at::Tensor>().item<std::int64_t>();
  });
}

}  // namespace

TEST_CASE("sources whose classes differ are not joined, through any wrapper") {
  const auto farm = labelled({"cat", "cow", "dog"});
  const auto home = labelled({"cat", "dog"});
  const std::vector<std::shared_ptr<Dataset>> ways{
      home,
      subset(home, {1}),
      split(home, {1})[0],
      concat({home, home}),
      mix({{home}}),
      with_lengths(home, [](std::int64_t) { return 1; }),
      times(1, home),
      times(1, times(1, home), home->fields()[0]),
      std::make_shared<DatasetWrapper>(home)};
  const std::shared_ptr<Dataset>& wrapped = ways.at(GENERATE(0, 1, 2, 3, 4, 5, 6, 7, 8));
  CHECK(wrapped->fields()[0].classes.names() == std::vector<std::string>{"cat", "dog"});
  CHECK_ERROR(argument, R"(label 1 of "kind" is "cow" in source 0 and "dog" in source 1)",
              concat({farm, wrapped}));
  CHECK_ERROR(argument, "option `classes`", mix({{wrapped}, {farm}}));
}

TEST_CASE("sources whose labels agree are joined, and have the longest list") {
  const auto farm = labelled({"cat", "cow", "dog"});
  const auto home = labelled({"cat", "dog"});
  const Field renamed{.name = "kind", .dtype = at::kLong, .classes = {"cat", "cow"}};
  const std::shared_ptr<Dataset> other =
      GENERATE_REF(labelled({"cat", "cow"}), times(2, home), times(1, home, renamed),
                   tensor_dataset({{"kind", at::arange(3)}}));
  CHECK(concat({other, farm})->fields()[0].classes.names().size() == 3);
}
