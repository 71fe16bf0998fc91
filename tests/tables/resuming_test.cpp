// A position knows files by their order and content, wherever they lie.

#include <hodcart/tables.hpp>
#include <hodcart/tokens.hpp>
#include <hodcart/vision.hpp>
#include <numeric>

#include "sources/documents.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

using Paths = std::vector<std::filesystem::path>;

std::string tar_of(const std::string& name, const std::string& bytes) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name);
  (void)std::snprintf(&header[124], 12, "%011zo", bytes.size());
  header.replace(148, 9, "        0");
  const int sum = std::accumulate(header.begin(), header.end(), 0);
  (void)std::snprintf(&header[148], 8, "%06o", sum);
  return header + bytes + std::string(1536 - bytes.size(), '\0');
}

struct Source {
  std::string file_name;
  std::function<std::string(const std::string& digits)> content;
  std::function<std::shared_ptr<Dataset>(const Paths&)> open;
};

std::vector<Source> sources() {
  return {
      {"part.csv", [](const std::string& digits) { return "id\n" + digits + '\n'; },
       [](const Paths& files) { return table_files(files); }},
      {"part.bin", [](const std::string& digits) { return digits; },
       [](const Paths& files) { return token_files(files, {.dtype = at::kByte}); }},
      {"part.tar", [](const std::string& digits) { return tar_of("0.bin", digits); },
       [](const Paths& files) { return tar_shards(files, {"bin"}); }},
  };
}

}  // namespace

TEST_CASE("a position follows files that have moved, and refuses the same names over other rows") {
  const Source source = sources().at(GENERATE(0, 1, 2));
  const Folder folder;
  const auto write = [&](const std::string& place, const std::string& name,
                         const std::string& digits) {
    std::filesystem::create_directories(folder / place);
    return folder.write(place + '/' + name, source.content(digits));
  };
  const auto first = write("2023", source.file_name, "123");
  const auto second = write("2024", source.file_name, "456");
  const Value position = Loader(source.open({first, second})).batch(0, 0).position();
  const auto batches_left = [&](const Paths& files) {
    return Loader(source.open(files)).epoch(0, position).size();
  };
  CHECK(batches_left({write("moved", "a" + source.file_name, "123"), second}) == 1);
  CHECK_ERROR(changed, "whose dataset is", batches_left({second, first}));
  CHECK_ERROR(changed, "whose dataset is",
              batches_left({write("again", source.file_name, "321"), second}));
}

TEST_CASE("a position refuses a large file whose middle was shuffled again") {
  const Folder folder;
  const auto loader = [&](std::int64_t stride) {
    std::string text = "id\n";
    for (std::int64_t i = 0; i < 90'000; ++i) {
      const bool is_middle = i / 30'000 == 1;
      text += std::to_string(100'000 + (is_middle ? 30'000 + i * stride % 30'000 : i)) + '\n';
    }
    return Loader(table_files({folder.write("train.csv", text)}));
  };
  const Value position = loader(1).batch(0, 0).position();
  CHECK(loader(1).epoch(0, position).size() == 89'999);
  CHECK_ERROR(changed, "whose dataset is", loader(371).epoch(0, position));
}

TEST_CASE("pictures are known by their content and their classes") {
  const Folder folder;
  const auto photos = [&](const std::string& root, const std::string& second_class, char level) {
    for (const std::string& name : {std::string("cat"), second_class}) {
      std::filesystem::create_directories(folder / root / name);
      (void)folder.write(std::filesystem::path(root) / name / "0.pgm",
                         std::string("P5 1 1 255\n") + level);
    }
    return std::make_shared<ImageFolder>(folder / root);
  };
  const Value position = Loader(photos("a", "dog", 1)).batch(0, 0).position();
  CHECK(Loader(photos("b", "dog", 1)).epoch(0, position).size() == 1);
  CHECK_ERROR(changed, "whose dataset is", Loader(photos("c", "dog", 2)).epoch(0, position));
  CHECK_ERROR(argument, "same classes", concat({photos("a", "dog", 1), photos("d", "cow", 1)}));
}

TEST_CASE("tables whose classes differ are joined only under one list") {
  const Folder folder;
  const auto farm = folder.write("farm.csv", "x,kind\n1,cat\n2,cow\n3,dog\n");
  const auto home = folder.write("home.csv", "x,kind\n1,cat\n3,dog\n");
  const TableOptions found{.classes = {{"kind", {}}}};
  const auto first = table_files({farm}, found);
  CHECK_ERROR(argument, "option `classes`", concat({first, table_files({home}, found)}));
  const auto second = table_files({home}, {.classes = {{"kind", first->classes("kind")}}});
  CHECK(gather(Loader(concat({first, second})).epoch(0), "kind") == Indices{0, 1, 2, 0, 2});
}
