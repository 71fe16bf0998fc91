#include <hodcart/file.hpp>

#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

class Tree {
 public:
  Tree(std::initializer_list<const char*> files) {
    for (const char* name : files) {
      std::filesystem::create_directories((folder / name).parent_path());
      static_cast<void>(folder.write(name, "x"));
    }
  }

  /// The matches below the root, with spaces between them.
  [[nodiscard]] std::string find(const std::string& pattern) const {
    std::string all;
    for (const std::filesystem::path& path : find_files({folder / pattern})) {
      all += (all.empty() ? "" : " ") + path.lexically_relative(folder / "").native();
    }
    return all;
  }

  Folder folder;
};

}  // namespace

TEST_CASE("a pattern's matches are sorted by their bytes") {
  const Tree tree{"b.csv", "B.csv",   "a10.csv",   "a9.csv",     "é.csv",        ".hidden.csv",
                  "a.txt", "a/z.csv", "a/b/y.csv", ".git/x.csv", "odd [1]/q.csv"};
  CHECK(tree.find("*.csv") == "B.csv a10.csv a9.csv b.csv é.csv");
  CHECK(tree.find("a?.csv") == "a9.csv");
  CHECK(tree.find("[a-b].*") == "a.txt b.csv");
  CHECK(tree.find("a/**/*.csv") == "a/b/y.csv a/z.csv");
  CHECK(tree.find("a/**.csv") == "a/b/y.csv a/z.csv");
  CHECK(tree.find("**/[x-z].csv") == "a/b/y.csv a/z.csv");
  CHECK(tree.find("*/z.csv") == "a/z.csv");
  CHECK(tree.find(".h*") == ".hidden.csv");
  CHECK(tree.find("odd [1]/*.csv") == "odd [1]/q.csv");
  CHECK(tree.find("{b,a}*.csv") == "b.csv a10.csv a9.csv");
  CHECK(tree.find("a{10..9}.csv") == "a10.csv a9.csv");
  CHECK_ERROR(not_found, "*.parquet", tree.find("*.parquet"));
  CHECK_ERROR(not_found, "absent/*", tree.find("absent/*"));
  CHECK_ERROR(not_found, "c*.csv", tree.find("{b,c}*.csv"));
}

TEST_CASE("a folder means its data files, and a name that exists means itself") {
  const Tree tree{"d/year=2/p.parquet",
                  "d/year=1/p.parquet",
                  "d/year=1/.p.parquet.crc",
                  "d/_SUCCESS",
                  "d/README.md",
                  "d/LICENSE",
                  "d/dataset_info.json",
                  "d/_temporary/p.parquet",
                  "d/_DSC1.jpg",
                  "d/license.csv",
                  "star*",
                  "starry",
                  "none/README"};
  const std::string data = "d/_DSC1.jpg d/license.csv d/year=1/p.parquet d/year=2/p.parquet";
  for (const char* all : {"d", "d/", "d/*", "d/**", "d/**/*"}) CHECK(tree.find(all) == data);
  CHECK(tree.find("d/year=*") == "d/year=1/p.parquet d/year=2/p.parquet");
  CHECK(tree.find("d/*.md") == "d/README.md");
  CHECK(tree.find("star*") == "star*");
  CHECK_ERROR(not_found, "none", tree.find("none"));
  CHECK_ERROR(unsupported, "Delta", Tree{"p.parquet", "_delta_log/0.json"}.find(""));
}

TEST_CASE("links to folders give no file twice") {
  const Tree tree{"v2/a.csv"};
  std::filesystem::create_directory_symlink("v2", tree.folder / "wanted");
  std::filesystem::create_directory_symlink("..", tree.folder / "v2/up");
  CHECK(tree.find("") == "v2/a.csv");
  CHECK(tree.find("**/*.csv") == "v2/a.csv");
}

TEST_CASE("a folder of several splits is an error that names them") {
  const Tree published{"data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"};
  CHECK_ERROR(argument, "train-00000", published.find(""));
  CHECK_ERROR(argument, "test-00000", published.find("data"));
  CHECK(published.find("data/train-*") == "data/train-00000-of-00001.parquet");
  CHECK_ERROR(argument, "validation", (Tree{"train2017/1.jpg", "val2017/1.jpg"}.find("")));
  CHECK_ERROR(argument, "test", (Tree{"split=train/p", "split=test/p"}.find("")));
  CHECK(Tree{"bullet train/1", "test tube/1", "contest_1", "restrain"}.find("") ==
        "bullet train/1 contest_1 restrain test tube/1");
}
