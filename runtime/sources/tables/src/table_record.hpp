#pragma once

#include <nlohmann/json.hpp>

#include "field_plan.hpp"

namespace hodcart::detail {

/// What opening a table learnt by reading all of it: the parts and types of its texts, and the
/// classes that it found. It is kept in the disk cache, which may lose it or refuse it.
class TableRecord {
 public:
  /// Reads the record of these very files and options, if they are large enough to have one.
  TableRecord(std::span<const File> files, std::span<const std::string> digests,
              std::span<const std::vector<Column>> partitions, const TableRequest& request);

  /// Each returns false if there is no record.
  [[nodiscard]] bool restore_texts(std::span<const std::unique_ptr<TableFile>> files) const;
  [[nodiscard]] bool restore_classes(std::span<const FieldPlan::Source* const> sources) const;

  /// Call it before the files are united.
  void note_texts(std::span<const std::unique_ptr<TableFile>> files);
  void note_classes(std::span<const FieldPlan::Source* const> sources);
  /// Writes what was noted, if anything.
  void store() const noexcept;

 private:
  std::string name_;     // Of its folder. It is empty if the table needs no record.
  std::string version_;  // The name of its file.
  nlohmann::json stored_;
  nlohmann::json noted_;
};

}  // namespace hodcart::detail
