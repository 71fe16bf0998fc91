//     record = hash:hex[16] cbor
//
// The hash is that of the rest, so a record that a kill or a power cut has damaged is passed over.

#include "table_record.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/example.hpp>

#include "text/text_file.hpp"

namespace hodcart::detail {
namespace {

using nlohmann::json;

constexpr std::size_t hash_letters = 16;

json::binary_t packed_texts(std::span<const std::string> texts) {
  const std::vector<std::string_view> views(texts.begin(), texts.end());
  json::binary_t bytes;
  bytes.resize(text_list_bytes(views));
  write_text_list(views, reinterpret_cast<char*>(bytes.data()));
  return bytes;
}

std::vector<std::string> texts_in(const json& packed) {
  const json::binary_t& bytes = packed.get_binary();
  const Texts texts(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  return {texts.begin(), texts.end()};
}

json described(const TextFile& file) {
  json parts = json::array();
  for (std::size_t i = 0; i < file.parts.size(); ++i) {
    const auto [begin, end, line] = file.spans[i];
    parts.push_back({file.parts[i].rows, file.parts[i].varying_bytes, begin, end, line});
  }
  json columns = json::array();
  for (const Column& column : file.columns) {
    const ColumnType& type = column.type;
    columns.push_back({column.name, column.path, column.column_index, type.kind, type.dtype,
                       type.shape, column.spells_numbers});
  }
  return {{"parts", parts}, {"columns", columns}, {"names", file.all_names}};
}

void restore(const json& description, TextFile& file) {
  for (const json& part : description.at("parts")) {
    file.parts.push_back({part[0], part[1]});
    file.spans.push_back({part[2], part[3], part[4]});
  }
  file.columns.clear();
  for (const json& stored : description.at("columns")) {
    Column& column = file.columns.emplace_back();
    stored[0].get_to(column.name);
    stored[1].get_to(column.path);
    stored[2].get_to(column.column_index);
    stored[3].get_to(column.type.kind);
    stored[4].get_to(column.type.dtype);
    stored[5].get_to(column.type.shape);
    stored[6].get_to(column.spells_numbers);
  }
  file.all_names = description.at("names");
}

}  // namespace

TableRecord::TableRecord(std::span<const File> files, std::span<const std::string> digests,
                         std::span<const std::vector<Column>> partitions,
                         const TableRequest& request) {
  constexpr std::int64_t worth_a_record = 4 << 20;
  // Another release may read the same text in another way.
  Hasher subject;
  subject.add(std::string_view(HODCART_VERSION), request.hash());
  Hasher version;
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < files.size(); ++i) {
    subject.add(files[i].path().native());
    for (const Column& partition : partitions[i]) subject.add(partition.name);
    version.add(files[i].version().size, files[i].version().stamp, digests[i]);
    bytes += files[i].size();
  }
  if (bytes < worth_a_record) return;
  name_ = concat(CacheEntry::prefix, "table-", subject.text());
  version_ = version.text();
  try {
    const std::filesystem::path folder = disk_cache_folder() / name_;
    if (!is_folder(folder)) return;
    const CacheEntry entry(folder, /*is_private=*/true);
    const File file(folder / version_);
    const std::string record = file.read(0, file.size());
    const std::string_view body =
        std::string_view(record).substr(std::min(hash_letters, record.size()));
    if (record.starts_with(Hasher().add(body).text())) stored_ = json::from_cbor(body);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the table is then read again.
  }
}

bool TableRecord::restore_texts(std::span<const std::unique_ptr<TableFile>> files) const {
  if (!stored_.contains("texts")) return false;
  std::size_t next = 0;
  for (const auto& file : files) {
    if (auto* text = dynamic_cast<TextFile*>(file.get()))
      restore(stored_["texts"].at(next++), *text);
  }
  return true;
}

bool TableRecord::restore_classes(std::span<const FieldPlan::Source* const> sources) const {
  if (!stored_.contains("classes")) return false;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    sources[i]->labeller->settle_on(texts_in(stored_["classes"].at(i)));
  }
  return true;
}

void TableRecord::note_texts(std::span<const std::unique_ptr<TableFile>> files) {
  if (name_.empty()) return;
  for (const auto& file : files) {
    if (const auto* text = dynamic_cast<const TextFile*>(file.get()))
      noted_["texts"].push_back(described(*text));
  }
}

void TableRecord::note_classes(std::span<const FieldPlan::Source* const> sources) {
  if (name_.empty()) return;
  for (const FieldPlan::Source* source : sources) {
    noted_["classes"].push_back(packed_texts(source->labeller->classes().names()));
  }
}

void TableRecord::store() const noexcept try {
  if (noted_.is_null()) return;
  std::string record;
  json::to_cbor(noted_, record);
  record.insert(0, Hasher().add(record).text());
  if (!DiskQuota().take(std::ssize(record))) return;
  const CacheEntry entry(disk_cache_folder() / name_, /*is_private=*/true);
  CacheEntry::remove_files(entry.folder(),
                           [](const std::string& name) { return !name.ends_with(".lock"); });
  const std::filesystem::path path = entry.folder() / version_;
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  check_file_size(record.size(), file_size_limit(), "cannot write it");
  if (file.is_open()) write_exactly(file, 0, record);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it can be found again.
}

}  // namespace hodcart::detail
