#include <c10/core/GradMode.h>

#include <hodcart/block_source.hpp>
#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/block_store.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>
#include <hodcart/detail/row_cursor.hpp>
#include <hodcart/detail/tensor_parts.hpp>

namespace hodcart {
namespace detail {

class BlockBuilder {
 public:
  BlockBuilder(const std::shared_ptr<const Schema>& schema, std::int64_t first_index)
      : block(std::make_shared<ExampleBlock>(schema)),
        first_index_(first_index),
        memory_(memory_for(*schema)),
        cursor_(*schema, memory_, context_) {}

  void add(c10::function_ref<void(Row&)> fill) {
    cursor_.clear_arenas();
    Row& row = cursor_.point_at(0, nullptr, first_index_ + block->rows, 0, Random(0));
    try {
      fill(row);
      cursor_.finish(0);
      if (row.random().draws() > 0) {
        fail("a block's examples cannot draw random numbers; draw them in with_fields");
      }
    } catch (...) {
      if (!is_fault_of_example(std::current_exception())) throw;
      return block->append_bad_row(describe(std::current_exception()));
    }
    block->append(row);
  }

  const std::shared_ptr<ExampleBlock> block;

 private:
  static std::vector<FieldMemory> memory_for(const Schema& schema) {
    std::vector<FieldMemory> memory;
    for (const CheckedField& field : schema.fields()) {
      const bool is_fixed = field.extent == Extent::fixed;
      memory.push_back(is_fixed ? FieldMemory{allocate_storage(field.unit_bytes), {}, {}}
                                : varying_memory(field, 1));
    }
    return memory;
  }

  std::int64_t first_index_;
  FillContext context_{0};
  std::vector<FieldMemory> memory_;
  RowCursor cursor_;
};

namespace {

class UsersBlocks final : public BlockDataset<> {
 public:
  UsersBlocks(std::vector<Field> fields, std::vector<SourceBlock> blocks)
      : schema_(std::make_shared<const Schema>(std::move(fields))), blocks_(std::move(blocks)) {
    std::vector<BlockStore::Part> parts;
    for (const SourceBlock& block : blocks_) {
      if (block.examples < 0 || block.bytes < 0 || !block.decode) {
        fail("block ", parts.size(), " needs a function that decodes it, and no negative size");
      }
      const bool goes_on =
          block.file && !files_.empty() && files_.back().path() == block.file->path();
      if (block.file && !goes_on) files_.push_back(*block.file);
      firsts_in_file_.push_back(goes_on ? firsts_in_file_.back() + parts.back().examples : 0);
      parts.push_back({block.examples, block.bytes, block.file});
    }
    fingerprint_ = fingerprint_of_files(files_);
    make_store(schema_, std::move(parts),
               files_.empty() ? "" : printable(files_[0].path().native()), std::nullopt,
               [this](std::size_t number) { return decode(number); });
  }

  [[nodiscard]] std::vector<File> files() const override { return files_; }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_; }
  void add_provenance(Provenance& provenance) const override {
    if (!blocks_.empty()) provenance.add_user_code(blocks_.front().decode.target_type());
    provenance.recipe.add(size(), fingerprint_);
    for (const File& file : files_) provenance.add_file(file);
  }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    const auto [block, row] = store().locate(index);
    if (!blocks_[block].file) return {};
    return concat(blocks_[block].file->path().native(), ", example ", firsts_in_file_[block] + row);
  }

 private:
  [[nodiscard]] BlockCache::InMemory decode(std::size_t number) const {
    const c10::NoGradGuard no_grad;
    const SourceBlock& source = blocks_[number];
    BlockBuilder builder(schema_, store().blocks()->list[number].end - source.examples);
    BlockWriter writer(builder);
    const auto refuse = [&](const auto&... why) {
      if (source.file) refuse_file(*source.file, ErrorKind::damaged, why...);
      fail_damaged(why...);
    };
    try {
      source.decode(writer);
    } catch (...) {
      if (!is_fault_of_example(std::current_exception())) throw;
      refuse(describe(std::current_exception()));
    }
    if (builder.block->rows != source.examples) {
      refuse("a block of it has ", builder.block->rows, " examples, but was said to have ",
             source.examples);
    }
    return builder.block;
  }

  std::shared_ptr<const Schema> schema_;
  std::vector<SourceBlock> blocks_;
  std::vector<std::int64_t> firsts_in_file_;  // By block.
  std::vector<File> files_;
  std::string fingerprint_;
};

}  // namespace
}  // namespace detail

void BlockWriter::add(c10::function_ref<void(Row&)> fill) { builder_.add(fill); }

std::shared_ptr<Dataset> block_source(std::vector<Field> fields, std::vector<SourceBlock> blocks) {
  return std::make_shared<detail::UsersBlocks>(std::move(fields), std::move(blocks));
}

}  // namespace hodcart
