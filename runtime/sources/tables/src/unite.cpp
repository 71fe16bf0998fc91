#include "unite.hpp"

namespace hodcart::detail {
namespace {

std::string short_name(const TableFile& file) {
  return printable(file.source.path().filename().native());
}

class ColumnUnion {
 public:
  explicit ColumnUnion(const TableRequest& request) : request_(request) {}

  /// Returns the indices of the file's columns.
  std::vector<std::size_t> add(const TableFile& file) {
    std::vector<std::size_t> column_indices = index_.indices_for(file.columns);
    for (std::size_t i = 0; i < column_indices.size(); ++i) {
      if (column_indices[i] == columns.size()) {
        columns.push_back(file.columns[i]);
        first_files_.push_back(&file);
      } else {
        widen(column_indices[i], file.columns[i]);
      }
    }
    return column_indices;
  }

  /// Puts the file's columns in the table's order.
  void arrange(TableFile& file, std::span<const std::size_t> column_indices) const {
    std::vector<Column> arranged(columns.size(), Column{.origin = Column::Origin::absent});
    for (std::size_t i = 0; i < column_indices.size(); ++i) {
      Column& own = arranged[column_indices[i]] = std::move(file.columns[i]);
      own.scale *= own.type.time_unit /
                   std::min(columns[column_indices[i]].type.time_unit, own.type.time_unit);
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (arranged[i].origin != Column::Origin::absent || file.may_lack_columns()) continue;
      if (request_.use_of(columns[i].name).fills_nulls) continue;
      fail("it has no column ", quote(columns[i].name), ", but ", short_name(*first_files_[i]),
           " does; list the wanted `columns`, or give that one a value in `nulls`");
    }
    file.columns = std::move(arranged);
  }

  void expect_wanted(const TableFile& first) const {
    for (const std::string& name : request_.wanted()) {
      if (!columns_named(name, columns, index_).empty()) continue;
      fail("it has no column ", quote(name), ", but has ", first.all_names);
    }
  }

  std::vector<Column> columns;

 private:
  void widen(std::size_t column_index, const Column& own) {
    Column& column = columns[column_index];
    const std::optional<ColumnType> both = widened(column.type, own.type);
    if (!both) {
      fail("its column ", quote(column.name), " holds ", describe(own.type), ", but in ",
           short_name(*first_files_[column_index]), " it holds ", describe(column.type));
    }
    if (column.type.kind == ColumnType::Kind::nulls && column.classes.empty()) {
      column.classes = own.classes;
    }
    const bool are_renumbered =
        !own.classes.empty() && !column.classes.empty() && request_.use_of(column.name).has_classes;
    if (own.classes != column.classes && own.type.kind != ColumnType::Kind::nulls &&
        !are_renumbered) {
      fail("its column ", quote(column.name), " has other classes than in ",
           short_name(*first_files_[column_index]), "; list them in `classes`");
    }
    column.type = *both;
  }

  const TableRequest& request_;
  NameIndex index_;
  std::vector<const TableFile*> first_files_;  // By column.
};

/// A key that is always null in one file may be an object in another.
void drop_null_structs(std::span<TableFile* const> files) {
  std::set<std::string> structs;
  for (const TableFile* file : files) {
    for (const Column& column : file->columns) {
      if (column.path.size() < 2) continue;
      const std::string& name = column.name;
      for (auto dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
        structs.insert(name.substr(0, dot));
      }
    }
  }
  for (TableFile* file : files) {
    if (!file->may_lack_columns()) continue;
    std::erase_if(file->columns, [&](const Column& column) {
      return column.type.kind == ColumnType::Kind::nulls && structs.contains(column.name);
    });
  }
}

}  // namespace

void add_partitions(std::vector<Column>& columns, std::span<const Column> partitions) {
  if (partitions.empty()) return;
  const NameIndex own(columns, &Column::name);
  for (const Column& partition : partitions) {
    if (!own.find(partition.name)) columns.push_back(partition);
  }
}

std::vector<Column> unite_columns(std::span<const std::unique_ptr<TableFile>> files,
                                  const TableRequest& request) {
  // A file without rows has often been written without its types too.
  std::vector<TableFile*> counted;
  for (const auto& file : files) {
    if (file->has_rows()) counted.push_back(file.get());
  }
  if (counted.empty()) {
    const auto has_names = [](const auto& file) { return !file->all_names.empty(); };
    const auto first = std::ranges::find_if(files, has_names);
    if (first == files.end()) {
      refuse_file(files.front()->source, ErrorKind::damaged, "it is empty, and so has no columns");
    }
    counted.push_back(first->get());
  }
  drop_null_structs(counted);

  ColumnUnion table(request);
  std::vector<std::vector<std::size_t>> column_indices;
  column_indices.reserve(counted.size());
  for (const TableFile* file : counted) {
    column_indices.push_back(naming_file(file->source, [&] { return table.add(*file); }));
  }
  naming_file(counted.front()->source, [&] {
    table.expect_wanted(*counted.front());
    if (table.columns.empty()) fail_damaged("it has no columns");
  });
  for (std::size_t i = 0; i < counted.size(); ++i) {
    naming_file(counted[i]->source, [&] { table.arrange(*counted[i], column_indices[i]); });
  }
  return std::move(table.columns);
}

}  // namespace hodcart::detail
