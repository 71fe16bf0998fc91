#include <hodcart/detail/block_store.hpp>
#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/patterns.hpp>
#include <hodcart/detail/provenance.hpp>

#include "column_values.hpp"
#include "table_block.hpp"

namespace hodcart {
namespace detail {
namespace {

/// Gives the path to what a reader throws. Arrow's Parquet also throws exceptions of its own.
template <class Read>
auto in_file(const File& file, Read read) {
  return naming_file(file, [&] {
    try {
      return read();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      // Parquet puts what an allocation threw into its own exception, as text.
      const std::string_view cause = error.what();
      if (cause.find("Out of memory") != std::string_view::npos) throw std::bad_alloc();
      if (kind_of(std::current_exception()) == ErrorKind::system) throw;
      fail_damaged(cause);
    }
  });
}

std::uint64_t hash_of_options(const TableOptions& options) {
  // The bindings stop compiling when an option is added, and so none is forgotten.
  const auto& [columns, stack, dtypes, nulls, classes, cache_bytes, text, delimiter, decimal_point,
               header_line, names, quoting, escape, padding, keep_empty_rows] = options;
  Hasher hash;
  hash.add(columns, stack, dtypes, classes, text, delimiter, decimal_point, header_line, names,
           quoting, escape, padding, keep_empty_rows);
  for (const auto& [name, null] : nulls) {
    hash.add(name, null.kind() == Value::Kind::string ? null.as<std::string>() : describe(null));
  }
  return hash.value();
}

class TableFiles final : public BlockDataset<Table> {
 public:
  TableFiles(const std::vector<std::filesystem::path>& paths, const TableOptions& options)
      : options_hash_(hash_of_options(options)) {
    for (const std::filesystem::path& path : find_files(paths, {.function = "table_files"}))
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

      if (std::ranges::count(fields_, plan.field.name, &Field::name) > 0)
        fail("the field ", quote(plan.field.name), " is named twice");
      fields_.push_back(plan.field);
    }
    make_blocks(options.cache_bytes);
    make_fingerprint(digests);
  }

  [[nodiscard]] std::vector<File> files() const override { return sources_; }
  [[nodiscard]] std::string fingerprint() const override { return fingerprint_.text(); }
  void add_provenance(Provenance& provenance) const override {
    provenance.recipe.add(options_hash_, fingerprint_.by_content);
    for (const File& file : sources_) provenance.add_file(file);
  }
  [[nodiscard]] bool has_lengths() const override { return has_lists_; }

  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    const auto [block, row] = store().locate(index);
    const auto& [file, part] = places_[block];
    try {
      return concat(file->source.path().native(), ", ", file->place_of(part, row));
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
    std::int64_t row_bytes = 0;
    for (const Field& field : fields_) row_bytes += fixed_bytes_of(field);
    std::vector<BlockStore::Part> parts;
    for (const auto& file : files_) {
      for (std::size_t i = 0; i < file->parts.size(); ++i) {
        const auto [rows, varying_bytes] = file->parts[i];
        if (rows < 0 || rows > largest_block / (row_bytes + 1) || varying_bytes < 0 ||
            varying_bytes > largest_block) {
          refuse_file(file->source, ErrorKind::unsupported, "it has a block of ", rows,
                      " rows, but one may take at most 1 TiB");
        }
        if (rows == 0) continue;
        places_.push_back({file.get(), i});
        parts.push_back({rows, rows * row_bytes + varying_bytes, file->source});
      }
    }
    has_lists_ = std::ranges::count(fields_, Extent::padded, &Field::extent) > 0;
    const auto schema = std::make_shared<const Schema>(fields_);
    const auto decode = [this, schema](std::size_t block) {
      const Place place = places_[block];
      return in_file(place.file->source,
                     [&] { return table_block(*place.file, place.part, plans_, schema); });
    };
    make_store(schema, std::move(parts), printable(sources_.front().path().native()), cache_bytes,
               decode);
  }

  void make_fingerprint(const std::vector<std::string>& digests) {
    std::string by_name;
    std::string by_content;
    std::int64_t rows = 0;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      for (const TableFile::Part& part : files_[i]->parts) rows += part.rows;
      by_name = digest_of(concat(by_name, sources_[i].path().filename().native(), '/', rows));
      by_content = digest_of(concat(by_content, digests[i], '/', rows));
    }
    fingerprint_ = {concat(rows, " rows, in the files ", by_name),
                    concat(rows, " rows, in files that hold ", by_content)};
  }

  std::uint64_t options_hash_;
  std::vector<File> sources_;
  std::vector<std::unique_ptr<TableFile>> files_;
  std::vector<FieldPlan> plans_;
  std::vector<Field> fields_;
  bool has_lists_ = false;
  std::vector<Place> places_;  // Of the blocks.
  FileFingerprint fingerprint_;
};

}  // namespace
}  // namespace detail

std::shared_ptr<Table> table_files(const std::vector<std::filesystem::path>& files,
                                   const TableOptions& options) {
  return std::make_shared<detail::TableFiles>(files, options);
}

}  // namespace hodcart
