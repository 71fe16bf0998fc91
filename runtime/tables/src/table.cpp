#include <hodcart/detail/content_digest.hpp>
#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/prefetch.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/shards.hpp>

#include "column_values.hpp"
#include "table_block.hpp"

namespace hodcart {
namespace detail {
namespace {

/// Gives the path to what a reader throws. Arrow's Parquet also throws exceptions of its own.
template <class Failure = Error, class Read>
auto in_file(const SourceFile& file, Read read) {
  try {
    auto result = read();
    file.check(Descriptor());
    return result;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const SystemFailure&) {
    throw;
  } catch (const std::exception& error) {
    static_cast<void>(file.open());  // A change is no damage.
    throw Failure(concat(printable(file.path().native()), ": ", error.what()));
  }
}

template <class RowAt>
void copy_rows(RowAt row_at, std::int64_t bytes, std::span<const std::int64_t> places, char* out) {
  for (std::size_t i = 0, asked = 0; i < places.size() && bytes > 0; ++i) {
    for (; asked < std::min(i + rows_prefetched_ahead, places.size()); ++asked)
      prefetch_run(row_at(asked), bytes);
    std::memcpy(out + places[i] * bytes, row_at(i), bytes);
  }
}

class TableFiles final : public Table {
 public:
  TableFiles(const std::vector<std::filesystem::path>& paths, const TableOptions& options) {
    for (const std::filesystem::path& path : expanded(paths, "table_files"))
      sources_.emplace_back(path);
    files_.resize(sources_.size());
    std::vector<std::string> digests(sources_.size());
    for_each_file(files_.size(), [&](std::size_t i) {
      files_[i] = in_file(sources_[i], [&] { return open_table_file(sources_[i], options); });
      digests[i] = content_digest(sources_[i]);
    });
    plans_ = plan_fields(unite_columns(files_, options), options);
    for (FieldPlan& plan : plans_) {
      if (plan.is_label_from_text || plan.is_renumbered) number_classes(plan);
      if (plan.field.extent == Extent::padded) lists_.push_back(fields_.size());
      if (std::ranges::count(fields_, plan.field.name, &Field::name) > 0)
        fail("the field ", quote(plan.field.name), " is named twice");
      fields_.push_back(plan.field);
      row_bytes_.push_back(fixed_bytes_of(plan.field));
    }
    make_blocks(options.cache_bytes);
    make_fingerprint(digests);
  }

  [[nodiscard]] std::int64_t size() const override { return starts_.back(); }
  [[nodiscard]] std::vector<Field> fields() const override { return fields_; }
  [[nodiscard]] bool is_constant() const override { return true; }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return blocks_; }
  [[nodiscard]] std::string fingerprint() const override {
    SourceFile::recheck_all();  // A loop is starting.
    return fingerprint_.text();
  }

  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    const std::size_t block = block_of(index);
    const auto& [file, part] = places_[block];
    try {
      return concat(file->source.path().native(), ", ",
                    file->place_of(part, index - starts_[block]));
    } catch (const Error&) {
      return file->source.path();
    }
  }

  [[nodiscard]] const std::vector<std::string>& classes(std::string_view field) const override {
    for (const Field& own : fields_) {
      if (own.name == field && !own.classes.names().empty()) return own.classes.names();
    }
    fail("the table has no field ", quote(field),
         " with classes; for a column of text, list it in `classes`");
  }

  void fill(Row& row) const override {
    if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
    write(row, std::nullopt);
  }
  bool fill_range(Row& row, std::int64_t begin, std::int64_t end) const override {
    const auto varies_first = [&](std::size_t list) { return fields_[list].shape[0] == -1; };
    if (!RowAccess::is_for(row, *this) || !std::ranges::all_of(lists_, varies_first)) return false;
    write(row, LengthRange{begin, end});
    return true;
  }
  bool fill_rows(const Rows& rows) const override;

  [[nodiscard]] bool has_lengths() const override { return !lists_.empty(); }
  [[nodiscard]] std::int64_t length(std::int64_t index, std::int64_t epoch) const override {
    if (lists_.empty()) return Table::length(index, epoch);
    const std::size_t block = block_of(index);
    const auto known = [&] {
      const std::lock_guard lock(mutex_);
      return lengths_[block].empty() ? -1 : lengths_[block][index - starts_[block]];
    };
    if (known() < 0) static_cast<void>(get(block, starts_[block + 1] - starts_[block]));
    return known();
  }

 private:
  struct Place {
    const TableFile* file;
    std::size_t part;
  };

  void number_classes(FieldPlan& plan) const {
    const FieldPlan::Source& source = plan.sources.front();
    Classes& classes = plan.field.classes;
    if (classes.names().empty())
      classes = plan.is_renumbered ? names_in(source) : classes_in(source);
    for (const std::string& name : classes.names()) {
      if (!plan.labels.try_emplace(name, std::ssize(plan.labels)).second) {
        fail("the classes of ", quote(plan.field.name), " have ", quote(name), " twice");
      }
    }
  }

  [[nodiscard]] std::vector<std::string> names_in(const FieldPlan::Source& source) const {
    std::set<std::string> names;
    for (const auto& file : files_) {
      if (file->columns.empty()) continue;
      const std::vector<std::string>& own = file->columns[source.column].classes;
      names.insert(own.begin(), own.end());
    }
    return {names.begin(), names.end()};
  }

  [[nodiscard]] std::vector<std::string> classes_in(const FieldPlan::Source& source) const {
    std::vector<std::set<std::string, std::less<>>> found(files_.size());
    for_each_file(files_.size(), [&](std::size_t i) {
      const TableFile& file = *files_[i];
      const auto gather = [&](const arrow::RecordBatch& batch) {
        const ColumnValues values(batch, file.columns[source.column]);
        for (std::int64_t row = 0; row < batch.num_rows(); ++row) {
          const bool is_null = values.cell(row).is_null || values.is_null(row);
          const std::string_view name = is_null ? "" : trimmed(values.text(row));
          if (!found[i].contains(name)) found[i].emplace(name);
        }
      };
      for (std::size_t part = 0; part < file.parts.size(); ++part) {
        if (file.parts[part].rows > 0)
          in_file(file.source, [&] { return file.read(part, gather), true; });
      }
    });
    for (auto& names : found) found.front().merge(names);
    if (found.front().erase("") > 0 && !source.null.is_none())
      found.front().insert(source.null.as<std::string>());
    return {found.front().begin(), found.front().end()};
  }

  void make_blocks(std::optional<std::int64_t> cache_bytes) {
    constexpr std::int64_t largest_block = std::int64_t{1} << 40;
    const std::int64_t row_bytes =
        std::accumulate(row_bytes_.begin(), row_bytes_.end(), std::int64_t{1});
    std::vector<BlockCache::Size> sizes;
    for (const auto& file : files_) {
      for (std::size_t i = 0; i < file->parts.size(); ++i) {
        const auto [rows, varying_bytes] = file->parts[i];
        if (rows < 0 || rows > largest_block / row_bytes || varying_bytes < 0 ||
            varying_bytes > largest_block) {
          file->source.refuse("it has a block of ", rows, " rows, but one may take at most 1 TiB");
        }
        if (rows == 0) continue;
        places_.push_back({file.get(), i});
        starts_.push_back(starts_.back() + rows);
        sizes.push_back({rows, rows * (row_bytes - 1) + varying_bytes});
      }
    }
    lengths_.resize(sizes.size());
    cache_ = std::make_shared<BlockCache>(printable(sources_.front().path().native()), sizes,
                                          cache_bytes,
                                          [this](std::size_t block) { return decode(block); });
    blocks_ = blocks_in(cache_, sizes);
  }

  void make_fingerprint(const std::vector<std::string>& digests) {
    std::string by_name;
    std::string by_content;
    std::int64_t rows = 0;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      for (const TableFile::Part& part : files_[i]->parts) rows += part.rows;
      by_name = digest_of(concat(by_name, sources_[i].name(), '/', rows));
      by_content = digest_of(concat(by_content, digests[i], '/', rows));
    }
    fingerprint_ = {concat(rows, " rows, in the files ", by_name),
                    concat(rows, " rows, in files that hold ", by_content)};
  }

  [[nodiscard]] BlockCache::Decoded decode(std::size_t number) const {
    const Place place = places_[number];
    auto block = in_file<DamagedBlock>(place.file->source, [&] {
      return std::make_shared<const TableBlock>(*place.file, place.part, plans_);
    });
    std::vector<std::int64_t> lengths(lists_.empty() ? 0 : block->rows);
    for (std::size_t row = 0; row < lengths.size(); ++row) lengths[row] = length_in(*block, row);
    const std::lock_guard lock(mutex_);
    lengths_[number].swap(lengths);
    return block;
  }

  // A bad row is never empty, or `packed` would pass over it without a word.
  [[nodiscard]] std::int64_t length_in(const TableBlock& block, std::int64_t row) const {
    std::int64_t longest = block.fault_of(row) != nullptr ? 1 : 0;
    for (const std::size_t list : lists_) {
      const std::vector<std::int64_t>& shape = fields_[list].shape;
      const std::size_t dim = std::ranges::find(shape, -1) - shape.begin();
      longest = std::max(longest, block.varying(list, shape.size(), row).second[dim]);
    }
    return longest;
  }

  [[nodiscard]] std::size_t block_of(std::int64_t index) const {
    check_index(index, size());
    std::size_t block = 0;  // With no branch, since shuffled indices would make each one a guess.
    for (std::size_t left = starts_.size() - 1; left > 1; left -= left / 2) {
      block += static_cast<std::size_t>(starts_[block + left / 2] <= index) * (left / 2);
    }
    return block;
  }

  [[nodiscard]] std::shared_ptr<const TableBlock> get(std::size_t block, std::int64_t rows) const {
    places_[block].file->source.check();
    return std::static_pointer_cast<const TableBlock>(cache_->get(block, rows));
  }

  void write(Row& row, std::optional<LengthRange> range) const {
    const std::size_t number = block_of(row.index());
    const std::int64_t own = row.index() - starts_[number];
    const auto block = get(number, 1);
    if (const std::string* fault = block->fault_of(own))
      fail(printable(name_of(row.index())), ": ", *fault);
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      const Field& field = fields_[i];
      std::string_view bytes;
      if (field.extent == Extent::fixed) {
        bytes = {block->fields[i].memory.data() + own * row_bytes_[i],
                 static_cast<std::size_t>(row_bytes_[i])};
      } else {
        const auto [all, whole] = block->varying(i, field.shape.size(), own);
        at::DimVector sizes(whole);
        bytes = all;
        if (range && field.extent == Extent::padded && sizes[0] > 0 &&
            sizes[0] == length_in(*block, own)) {
          const std::size_t step = all.size() / sizes[0];
          bytes = all.substr(range->begin * step, (range->end - range->begin) * step);
          sizes[0] = range->end - range->begin;
        } else if (range && field.extent == Extent::padded) {
          bytes = {};  // A shorter list cannot be packed with the others.
          sizes[0] = 0;
        }
        row.resize(i, sizes);
      }
      std::ranges::copy(bytes, static_cast<char*>(RowAccess::take(row, i).data));
    }
  }

  std::deque<SourceFile> sources_;
  std::vector<std::unique_ptr<TableFile>> files_;
  std::vector<FieldPlan> plans_;
  std::vector<Field> fields_;
  std::vector<std::int64_t> row_bytes_;
  std::vector<std::size_t> lists_;  // The padded fields.
  std::vector<Place> places_;       // Of the blocks.
  std::vector<std::int64_t> starts_{0};
  FileFingerprint fingerprint_;
  std::shared_ptr<BlockCache> cache_;
  std::shared_ptr<const Blocks> blocks_;
  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::vector<std::int64_t>> lengths_;  // By block. Guarded by mutex_.
};

// A few blocks are held at a time, so that each is asked for once, and the copies can overlap their
// cache misses.
bool TableFiles::fill_rows(const Rows& rows) const {
  if (!RowAccess::is_for(rows, *this)) return false;
  struct Held {
    std::size_t number = 0;
    std::int64_t rows = 0;  // With none, the place is free.
    std::shared_ptr<const TableBlock> block{};
  };
  constexpr std::size_t places = 256;
  const std::int64_t most_held = std::clamp<std::int64_t>(cache_->capacity() / 2, 1, places / 4);
  const std::span<const std::int64_t> indices = rows.indices();
  std::vector<std::pair<Held*, std::int64_t>> origins;
  origins.reserve(indices.size());
  for (std::size_t first = 0; first < indices.size(); first += origins.size()) {
    std::array<Held, places> held;
    c10::SmallVector<Held*, places / 4> used;
    origins.clear();
    for (const std::int64_t index : indices.subspan(first)) {
      const std::size_t number = block_of(index);
      std::size_t place = number % places;
      while (held[place].rows > 0 && held[place].number != number) place = (place + 1) % places;
      if (held[place].rows == 0) {
        if (std::ssize(used) == most_held) break;
        used.push_back(&held[place]);
        held[place].number = number;
      }
      ++held[place].rows;
      origins.emplace_back(&held[place], index - starts_[number]);
    }
    for (Held* each : used) each->block = get(each->number, each->rows);
    for (const auto& [from, row] : origins) {
      if (from->block->fault_of(row) != nullptr) return false;
    }
    for (std::size_t field = 0; field < fields_.size(); ++field) {
      const auto row_at = [&, bytes = row_bytes_[field]](std::size_t i) {
        return origins[i].first->block->fields[field].memory.data() + origins[i].second * bytes;
      };
      copy_rows(row_at, row_bytes_[field],
                RowAccess::batch_rows(rows).subspan(first, origins.size()),
                static_cast<char*>(RowAccess::first_row(rows, field).data));
    }
  }
  return true;
}

}  // namespace
}  // namespace detail

std::shared_ptr<Table> table_files(const std::vector<std::filesystem::path>& files,
                                   const TableOptions& options) {
  return std::make_shared<detail::TableFiles>(files, options);
}

}  // namespace hodcart
