#include <hodcart/detail/block_store.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/provenance.hpp>

#include "opened_table.hpp"

namespace hodcart {
namespace detail {
namespace {

class TableFiles final : public BlockDataset<Table> {
 public:
  TableFiles(const std::vector<std::filesystem::path>& paths, const TableOptions& options)
      : table_(paths, options) {
    make_blocks();
    make_fingerprint();
  }

  [[nodiscard]] std::vector<File> files() const override { return table_.sources; }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_.text(); }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add(table_.request.hash(), fingerprint_.by_content);
    for (const File& file : table_.sources) provenance.add_file(file);
  }
  void fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const override {
    if (const auto block = store().part_to_fetch(index, fetching))
      part_ids_[*block].first->fetch_ahead(part_ids_[*block].second, fetching);
  }
  [[nodiscard]] bool has_lengths() const override { return has_lists_; }

  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    const auto [block, row] = store().locate(index);
    const auto& [file, part] = part_ids_[block];
    try {
      return concat(file->source.path().native(), ", ", file->location_of(part, row));
    } catch (const Error&) {
      return file->source.path();
    }
  }

  [[nodiscard]] const std::vector<std::string>& classes(std::string_view name) const override {
    std::vector<const Classes*> lists;
    for (const FieldPlan& plan : table_.layout().plans) {
      for (const FieldPlan::Source& source : plan.sources) {
        const bool is_stacked = plan.form == FieldPlan::Form::stack;
        const Classes& own = source.labeller ? source.labeller->classes() : plan.field.classes;
        if (own.names().empty() || (is_stacked && !source.labeller)) continue;
        if (source.name == name) return own.names();
        if (column_key(source.name) == column_key(name)) lists.push_back(&own);
      }
    }
    if (lists.size() == 1) return lists.front()->names();
    fail("the table has no column ", quote(name),
         " with classes; for one of text or whole numbers, list it in `classes`");
  }

 private:
  void make_blocks() {
    const std::shared_ptr<const Schema>& schema = table_.layout().schema;
    std::vector<BlockStore::Part> parts;
    for (const auto& file : table_.files) {
      for (std::size_t i = 0; i < file->parts.size(); ++i) {
        const TableFile::Part& part = file->parts[i];
        const std::int64_t bytes =
            naming_file(file->source, [&] { return estimated_bytes(part, *schema); });
        if (part.rows == 0) continue;
        part_ids_.emplace_back(file.get(), i);
        parts.push_back({part.rows, bytes, file->source});
      }
    }
    has_lists_ = std::ranges::any_of(table_.layout().plans, [](const FieldPlan& plan) {
      return plan.form == FieldPlan::Form::numbers && plan.field.extent != Extent::fixed;
    });
    const auto decode = [this](std::size_t block) {
      return table_.decode(*part_ids_[block].first, part_ids_[block].second);
    };
    make_store(schema, std::move(parts), printable(table_.sources.front().path().native()),
               table_.request.options.cache_bytes, decode);
    for (std::size_t block = 0; block < part_ids_.size(); ++block) {
      if (auto early = table_.early.take(part_ids_[block], schema))
        store().adopt(block, std::move(early));
    }
    table_.early.clear();
  }

  void make_fingerprint() {
    std::string by_name;
    std::string by_content;
    std::int64_t rows = 0;
    for (std::size_t i = 0; i < table_.files.size(); ++i) {
      for (const TableFile::Part& part : table_.files[i]->parts) rows += part.rows;
      by_name = digest_of(concat(by_name, table_.sources[i].path().filename().native(), '/', rows));
      by_content = digest_of(concat(by_content, table_.digests[i], '/', rows));
    }
    fingerprint_ = {concat(rows, " rows, in the files ", by_name),
                    concat(rows, " rows, in files that hold ", by_content)};
  }

  OpenedTable table_;
  bool has_lists_ = false;
  std::vector<EarlyBlocks::PartId> part_ids_;  // Of the blocks.
  FileFingerprint fingerprint_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Table> table_files(const std::vector<std::filesystem::path>& files,
                                   const TableOptions& options) {
  return std::make_shared<detail::TableFiles>(files, options);
}

}  // namespace hodcart
