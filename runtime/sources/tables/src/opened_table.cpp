#include "opened_table.hpp"

#include <hodcart/detail/block_cache.hpp>
#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/patterns.hpp>

#include "partitions.hpp"
#include "table_record.hpp"
#include "text/survey.hpp"
#include "unite.hpp"

namespace hodcart::detail {
namespace {

std::vector<std::filesystem::path> table_paths(const std::vector<std::filesystem::path>& paths,
                                               const TableOptions& options) {
  return find_files(paths, {.function = "table_files",
                            .sidecars = {".crc", ".gif", ".ipynb", ".jpeg", ".jpg", ".lock", ".md",
                                         ".pdf", ".png", ".py", ".sh", ".svg", ".yaml", ".yml"},
                            .split = options.split});
}

std::string common_folder(std::span<const File> files) {
  std::string_view common = files.front().path().native();
  for (const File& file : files) {
    common = {common.begin(), std::ranges::mismatch(common, file.path().native()).in1};
  }
  return std::string(common.substr(0, common.rfind('/')));
}

}  // namespace

OpenedTable::OpenedTable(const std::vector<std::filesystem::path>& paths,
                         const TableOptions& options)
    : request(options),
      early(options.cache_bytes ? *options.cache_bytes : BlockCache::unused_shared_bytes()) {
  const std::vector<std::filesystem::path> found = table_paths(paths, options);
  const std::vector<std::vector<Column>> partitions = partition_columns(found, request);
  open_files(found, partitions);
  TableRecord record(sources, digests, partitions, request);
  make_layout(partitions, record);

  std::int64_t parts = 0;
  for (const auto& file : files) parts += std::ssize(file->parts);
  threads_of_block_ = static_cast<int>(
      std::max<std::int64_t>(default_workers() / std::max<std::int64_t>(parts, 1), 1));

  take_stated_classes();
  const std::vector<const FieldPlan::Source*> finding = layout_->finding();
  if (!finding.empty() && !record.restore_classes(finding)) {
    find_classes(finding);
    record.note_classes(finding);
  }
  layout_->update_schema();
  record.store();
}

void OpenedTable::open_files(std::span<const std::filesystem::path> paths,
                             std::span<const std::vector<Column>> partitions) {
  for (const std::filesystem::path& path : paths) {
    sources.emplace_back(path);
    if (path.extension() == ".parquet") stop_reading_ahead(sources.back());
  }
  unpacker_.emplace(common_folder(sources));
  files.resize(sources.size());
  digests.resize(sources.size());
  // The digest reads both ends of a file, so in a store all that opening needs comes at once.
  const auto add_digest = [&](std::size_t i) { digests[i] = content_digest(sources[i]); };
  for_each_file(files.size(), add_digest, {}, threads_to_open(paths.front()));
  const bool is_parquet = paths.front().extension() == ".parquet";
  const auto open = [&](std::size_t i) {
    const FileRequest opening{sources[i], request, partitions[i], *unpacker_};
    files[i] = in_file(sources[i], [&] { return open_table_file(opening); });
  };
  for_each_file(files.size(), open, {},
                is_parquet ? threads_to_open(paths.front()) : default_workers());
}

void OpenedTable::make_layout(std::span<const std::vector<Column>> partitions,
                              TableRecord& record) {
  std::vector<SurveyedFile> texts;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (auto* text = dynamic_cast<TextFile*>(files[i].get()))
      texts.push_back({*text, partitions[i]});
  }
  Guess guess;
  if (!texts.empty() && !record.restore_texts(files)) {
    guess = survey_texts(texts, request, early);
    record.note_texts(files);
  }
  for (std::size_t i = 0; i < files.size(); ++i) add_partitions(files[i]->columns, partitions[i]);
  std::vector<Column> columns = unite_columns(files, request);
  if (guess.holds_for(columns)) {
    layout_ = std::move(guess.layout);
    layout_->columns = std::move(columns);
  } else {
    early.clear();
    layout_.emplace(std::move(columns), request.options);
  }
}

/// Where the files name their labels, those names are the classes, whether they occur or not.
void OpenedTable::take_stated_classes() {
  for (const FieldPlan::Source* source : layout_->finding()) {
    if (layout_->columns[source->column].classes.empty()) continue;
    std::set<std::string> names;
    for (const auto& file : files) {
      if (!file->has_rows()) continue;
      const std::vector<std::string>& own = file->columns[source->column].classes;
      names.insert(own.begin(), own.end());
    }
    source->labeller->settle_on({names.begin(), names.end()});
  }
}

void OpenedTable::find_classes(std::span<const FieldPlan::Source* const> finding) {
  std::vector<EarlyBlocks::PartId> unread;
  for (const auto& file : files) {
    for (std::size_t part = 0; part < file->parts.size(); ++part) {
      if (file->parts[part].rows > 0 && !early.was_offered({file.get(), part}))
        unread.emplace_back(file.get(), part);
    }
  }
  for_each_file(unread.size(), [&](std::size_t i) {
    const TableFile& file = *unread[i].first;
    const std::size_t part = unread[i].second;
    in_file(file.source, [&] {
      early.offer(unread[i], *read(file, part), request_for(file, part),
                  file.parts[part].varying_bytes);
    });
  });
  std::vector<std::vector<std::int64_t>> final_labels(finding.size());
  for_each_file(finding.size(), [&](std::size_t i) {
    const Column& column = layout_->columns[finding[i]->column];
    final_labels[i] = finding[i]->labeller->settle(column.type.kind == ColumnType::Kind::numbers ||
                                                   column.spells_numbers);
  });
  early.renumber(*layout_, finding, final_labels);
}

BlockRequest OpenedTable::request_for(const TableFile& file, std::size_t part) const {
  constexpr std::int64_t worth_threads = 4 << 20;
  const bool is_large = estimated_bytes(file.parts[part], *layout_->schema) >= worth_threads;
  return {file.source, file.columns, *layout_, is_large ? threads_of_block_ : 1};
}

std::unique_ptr<PartReader> OpenedTable::read(const TableFile& file, std::size_t part) {
  std::unique_ptr<PartReader> reader = file.read(part);
  if (reader->rows != file.parts[part].rows) fail_damaged("it has other rows than it said");
  return reader;
}

std::shared_ptr<ExampleBlock> OpenedTable::decode(const TableFile& file, std::size_t part) const {
  return in_file(file.source,
                 [&] { return table_block(*read(file, part), request_for(file, part)); });
}

}  // namespace hodcart::detail
