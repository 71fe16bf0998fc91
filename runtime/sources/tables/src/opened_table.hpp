#pragma once

#include "early_blocks.hpp"
#include "text/text_source.hpp"

namespace hodcart::detail {

class TableRecord;

/// A table's files, once their rows, columns and classes are known.
class OpenedTable {
 public:
  /// Throws Error for a bad file or option.
  OpenedTable(const std::vector<std::filesystem::path>& paths, const TableOptions& options);

  [[nodiscard]] const TableLayout& layout() const { return *layout_; }
  /// Throws Error, with the path, if the part is damaged.
  [[nodiscard]] std::shared_ptr<ExampleBlock> decode(const TableFile& file, std::size_t part) const;

  const TableRequest request;
  std::vector<File> sources;
  std::vector<std::string> digests;  // Of what each holds.
  std::vector<std::unique_ptr<TableFile>> files;
  EarlyBlocks early;

 private:
  void open_files(std::span<const std::filesystem::path> paths,
                  std::span<const std::vector<Column>> partitions);
  void make_layout(std::span<const std::vector<Column>> partitions, TableRecord& record);
  void take_stated_classes();
  void find_classes(std::span<const FieldPlan::Source* const> finding);
  [[nodiscard]] BlockRequest request_for(const TableFile& file, std::size_t part) const;
  [[nodiscard]] static std::unique_ptr<PartReader> read(const TableFile& file, std::size_t part);

  std::optional<Unpacker> unpacker_;
  std::optional<TableLayout> layout_;
  int threads_of_block_ = 1;
};

}  // namespace hodcart::detail
