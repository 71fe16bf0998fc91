#include <hodcart/file_dataset.hpp>

#include "dataset/reviews.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

namespace {

std::string texts_of(const std::shared_ptr<const Dataset>& dataset, const char* field) {
  std::string all;
  for (const Batch& batch : Loader(dataset, {.batch_size = 2}).epoch(0)) {
    for (const std::string_view text : batch.texts(field)) all.append(text).append(1, '|');
  }
  return all;
}

}  // namespace

TEST_CASE("file_dataset gives each file's bytes and path, and knows them by their content") {
  const Folder folder;
  const Folder copy;
  for (const Folder* each : {&folder, &copy}) {
    static_cast<void>(each->write("b.txt", "two"));
    static_cast<void>(each->write("a.txt", "one"));
    static_cast<void>(each->write("c.txt", ""));
  }
  const auto files = file_dataset({folder / "*.txt"});
  CHECK(texts_of(files, "bytes") == "one|two||");
  CHECK(texts_of(subset(files, {1}), "path") == (folder / "b.txt|").native());
  CHECK(files->fingerprint() == file_dataset({copy / ""})->fingerprint());
  static_cast<void>(copy.write("a.txt", "eno"));
  CHECK(files->fingerprint() != file_dataset({copy / ""})->fingerprint());

  static_cast<void>(folder.write("b.txt", "three"));
  CHECK_ERROR(changed, "b.txt", texts_of(files, "bytes"));
  CHECK(filter(files, [](const Example& in) {
          return in.text("path").ends_with("b.txt");
        })->size() == 1);
  CHECK_ERROR(not_found, "d.txt", file_dataset({folder / "a.txt", folder / "d.txt"}));
}

TEST_CASE("with_files adds the file that a field names, and a stored pass sees it change") {
  const Folder folder;
  const Folder cache;
  for (int i = 0; i < 300; ++i) static_cast<void>(folder.write(review_of(i), std::to_string(i)));
  const auto clips = with_files(reviews(300), "text", "bytes", folder / "");
  CHECK(texts_of(subset(cached(clips, cache / ""), {0, 123}), "bytes") == "0|123|");
  static_cast<void>(folder.write(review_of(123), "other"));
  CHECK(texts_of(subset(cached(clips, cache / ""), {0, 123}), "bytes") == "0|other|");

  CHECK_ERROR(not_found, review_of(300),
              texts_of(with_files(reviews(301), "text", "bytes", folder / ""), "bytes"));
  CHECK_ERROR(not_found, "absent", with_files(reviews(1), "text", "bytes", folder / "absent"));
  CHECK_ERROR(argument, "\"id\"", with_files(reviews(1), "id", "bytes"));
}
