#include <hodcart/detail/replacement.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/tokenizer.hpp>

#include "commands.hpp"
#include "reading.hpp"

namespace hodcart::cli {
namespace {

/// A file that is written from its start, and takes its name when it is whole.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path)
      : path_(std::move(path)),
        replacement_(
            detail::naming([&] { return path_; }, [&] { return detail::Replacement(path_); })) {}

  template <class Number>
  void append(std::span<const Number> numbers) {
    detail::naming([&] { return path_; },
                   [&] {
                     detail::check_file_size(size_ + numbers.size_bytes(),
                                             detail::file_size_limit(), "cannot write it");
                     detail::write_exactly(
                         replacement_.descriptor(), size_,
                         {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
                   });
    size_ += numbers.size_bytes();
  }
  template <class Number>
  void append_one(Number number) {
    append(std::span<const Number>(&number, 1));
  }
  /// Appends `count` numbers that `next` gives, a part at a time.
  template <class Next>
  void append_generated(std::size_t count, Next next) {
    std::vector<std::int64_t> part;
    for (; count > 0; count -= part.size()) {
      part.resize(std::min<std::size_t>(count, 1U << 16U));
      std::ranges::generate(part, std::ref(next));
      append<std::int64_t>(part);
    }
  }
  void commit() {
    detail::naming([&] { return path_; }, [&] { replacement_.commit(); });
  }

 private:
  std::string path_;
  detail::Replacement replacement_;
  std::uint64_t size_ = 0;
};

/// Each document is one sequence.
void write_megatron_index(const std::vector<std::int32_t>& lengths, at::ScalarType dtype,
                          GrowingFile& index) {
  using namespace std::string_view_literals;
  index.append<char>("MMIDIDX\0\0"sv);
  index.append_one<std::uint64_t>(1);
  index.append_one<std::uint8_t>(dtype == at::kUInt16 ? 8 : 4);
  index.append_one<std::uint64_t>(lengths.size());
  index.append_one<std::uint64_t>(lengths.size() + 1);
  index.append<std::int32_t>(lengths);
  const auto width = static_cast<std::int64_t>(c10::elementSize(dtype));
  index.append_generated(lengths.size(),
                         [width, length = lengths.begin(), offset = std::int64_t{0}]() mutable {
                           return std::exchange(offset, offset + *length++ * width);
                         });
  index.append_generated(lengths.size() + 1,
                         [count = std::int64_t{0}]() mutable { return count++; });
}

}  // namespace

void tokenize(const TokenizeCommandOptions& options) {
  const Tokenizer tokenizer(options.tokenizer);
  if (!options.end_token && !tokenizer.end_token() && tokenizer.encode("").empty()) {
    detail::fail(detail::printable(options.tokenizer),
                 " names no token that ends a document; give --end-token, or --no-end-token");
  }
  GrowingFile tokens(options.prefix + ".bin");
  GrowingFile index(options.prefix + ".idx");
  const auto table =
      table_files(std::vector<std::filesystem::path>(options.files.begin(), options.files.end()),
                  {.columns = {options.column}, .text = {options.column}, .split = options.split});
  const auto documents = detail::with_narrow_tokens(table, options.column, tokenizer,
                                                    options.end_token, Extent::ragged);
  const Loader loader(documents,
                      {.batch_size = 256,
                       .workers = options.workers,
                       .shard = {},
                       .on_error = options.max_skipped > 0 ? OnError::skip : OnError::fail,
                       .max_skipped = options.max_skipped});
  std::vector<std::int32_t> lengths;
  std::int64_t total = 0;
  {
    ProgressLine progress("documents", [](double count) { return fmt::format("{:.0f}", count); });
    for (const Batch& batch : loader.epoch(0)) {
      const at::Tensor values = batch.values("tokens");
      tokens.append(std::span(static_cast<const char*>(values.const_data_ptr()), values.nbytes()));
      const at::Tensor offsets = batch.offsets("tokens");
      const auto* start = offsets.const_data_ptr<std::int64_t>();
      for (std::int64_t row = 0; row < batch.size(); ++row) {
        const std::int64_t size = start[row + 1] - start[row];
        if (size > INT32_MAX) detail::fail_unsupported("a document has 2^31 tokens or more");
        lengths.push_back(static_cast<std::int32_t>(size));
      }
      total += values.numel();
      progress(lengths.size(), documents->size());
    }
  }
  write_megatron_index(lengths, documents->fields()[0].dtype, index);
  // If we are killed between the two, no old index may describe the new tokens.
  std::filesystem::remove(std::filesystem::weakly_canonical(options.prefix + ".idx"));
  tokens.commit();
  index.commit();
  std::cout << fmt::format("{} documents and {} tokens in {}.bin\n", lengths.size(), total,
                           detail::printable(options.prefix));
}

}  // namespace hodcart::cli
