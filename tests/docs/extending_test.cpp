// Runs the source and the decoder that docs/extending.md shows.

#include "dataset/reviews.hpp"
#include "support/folder.hpp"
#include "support/testing.hpp"

using namespace hodcart;
using namespace testing;

std::shared_ptr<Dataset> fasta_files(const std::vector<std::filesystem::path>& paths);
std::shared_ptr<Dataset> decoded_kmers(std::shared_ptr<const Dataset> dataset,
                                       const std::string& field, int k);

TEST_CASE("the manual's source and decoder read a file of several blocks") {
  const Folder folder;
  std::string text = ">first\r\nAC\r\nGT\r\n>bad\nAXG\n";
  for (int i = 0; i < 3000; ++i)
    text += ">" + std::to_string(i) + '\n' + std::string(1000, 'T') + '\n';
  static_cast<void>(folder.write("a.fa", text));
  static_cast<void>(folder.write("b.fa", ">last\nCCA"));
  const auto records = fasta_files({folder / "*.fa"});
  CHECK(records->size() == 3003);
  CHECK(records->blocks()->list.size() == 4);

  const auto pairs = decoded_kmers(records, "sequence", 2);
  const Batch batch = Loader(subset(pairs, {0, 3002, 2002}), {.batch_size = 3}).batch(0, 0);
  CHECK(batch.texts("name") == std::vector<std::string_view>{"first", "last", "2000"});
  CHECK(elements(batch.lengths("tokens")) == Indices{3, 2, 999});
  CHECK(elements(batch["tokens"].slice(1, 0, 3)) == Indices{1, 6, 11, 5, 4, 0, 15, 15, 15});
  CHECK_ERROR(damaged, "a.fa, example 1", Loader(pairs, {.batch_size = 2}).batch(0, 0));
  CHECK_ERROR(unsupported, "notes", fasta_files({folder.write("notes", "no records")}));
}
