#include "field_plan.hpp"

#include <ATen/ops/scalar_tensor.h>

#include <set>

#include "column_values.hpp"

namespace hodcart::detail {
namespace {

using ColumnKind = ColumnType::Kind;

void unite(std::vector<Column>& united, const TableFile& first, TableFile& file,
           const TableOptions& options) {
  const std::string other = printable(first.source.path().filename().native());
  const NameIndex theirs(file.columns, &Column::name);
  const NameIndex ours(united, &Column::name);
  for (const Column& column : file.columns) {
    if (!ours.find(column.name))
      fail("it has a column ", quote(column.name), ", but ", other,
           " does not; list the wanted `columns`");
  }
  std::vector<Column> ordered;
  for (Column& column : united) {
    const std::optional<std::size_t> place = theirs.find(column.name);
    if (!place)
      fail("it has no column ", quote(column.name), ", but ", other,
           " does; list the wanted `columns`");
    const Column& own = ordered.emplace_back(file.columns[*place]);
    const std::optional<ColumnType> both = widened(column.type, own.type);
    const auto may_widen = [&](const ColumnType& type, const TableFile& in) {
      return type == *both || type.kind == ColumnKind::nulls || in.are_types_inferred;
    };
    if (!both || !may_widen(column.type, first) || !may_widen(own.type, file)) {
      fail("its column ", quote(column.name), " holds ", describe(own.type), ", but in ", other,
           " it holds ", describe(column.type));
    }
    const bool are_renumbered =
        options.classes.contains(column.name) && !own.classes.empty() && !column.classes.empty();
    if (own.classes != column.classes && !are_renumbered) {
      fail("its column ", quote(column.name), " has other classes than in ", other,
           "; list them in `classes`");
    }
    column.type = *both;
  }
  file.columns = std::move(ordered);
}

// NumPy's rule, by which nothing is rounded.
at::ScalarType stacked_dtype(at::ScalarType a, at::ScalarType b) {
  if (a == b) return a;
  const auto as_signed = [](at::ScalarType dtype) {
    return dtype == at::kUInt16                           ? at::kInt
           : dtype == at::kUInt32 || dtype == at::kUInt64 ? at::kLong
                                                          : dtype;
  };
  const at::ScalarType both = at::promoteTypes(as_signed(a), as_signed(b));
  for (const at::ScalarType part : {a, b}) {
    if (at::isFloatingType(both) && at::isIntegralType(part, false) &&
        c10::elementSize(part) >= c10::elementSize(both)) {
      return at::kDouble;
    }
  }
  return both;
}

class Planner {
 public:
  Planner(const std::vector<Column>& columns, const TableOptions& options)
      : columns_(columns), options_(options), places_(columns, &Column::name) {}

  [[nodiscard]] FieldPlan single(const std::string& name) const {
    const std::size_t place = *places_.find(name);
    const Column& column = columns_[place];
    const ColumnType& type = column.type;
    if (type.kind == ColumnKind::refused) {
      fail_unsupported("the column ", quote(name), " holds ", describe(type),
                       ", which no tensor can; list the other `columns`");
    }
    const at::DimVector shape = type.sizes_of(type.shape);
    FieldPlan plan{{name, type.dtype, {shape.begin(), shape.end()}}, {{place, name}}};
    if (!column.classes.empty()) plan.field.classes = column.classes;
    if (std::ranges::count(type.shape, -1) > 0) plan.field.extent = Extent::padded;
    const Value* null = entry(options_.nulls, name);
    const bool is_text =
        type.kind == ColumnKind::text ||
        (type.kind == ColumnKind::nulls &&
         (column.may_be_null || (null != nullptr && null->kind() == Value::Kind::string)));
    const auto* classes = entry(options_.classes, name);
    if (classes != nullptr && !is_text && !column.classes.empty()) {
      plan.is_renumbered = true;
      plan.field.dtype = at::kLong;
      plan.field.classes = *classes;
    } else if (classes != nullptr) {
      if (!is_text)
        fail("the column ", quote(name), " holds ", describe(type), ", but classes are for text");
      plan.field = {name, at::kLong, {}};
      plan.is_label_from_text = true;
      plan.field.classes = *classes;
    } else if (is_text) {
      plan.field = {name, at::kByte, {-1}, Extent::ragged};
    }
    if (!is_text) return with_numbers(std::move(plan));
    if (entry(options_.dtypes, name) != nullptr)
      fail("the column ", quote(name), " holds text, so it takes no dtype");
    if (null != nullptr && null->kind() != Value::Kind::string) {
      fail("the column ", quote(name), " holds text, so a null in it cannot be ", describe(*null));
    }
    if (null != nullptr || column.may_be_null)
      plan.sources[0].null = null != nullptr ? *null : Value("");
    return plan;
  }

  [[nodiscard]] FieldPlan stack(const std::string& field,
                                const std::vector<std::string>& names) const {
    if (names.empty()) fail("the stack ", quote(field), " has no columns");
    FieldPlan plan{.field = {field, at::kDouble, {std::ssize(names)}}, .is_stack = true};
    for (const std::string& name : names) {
      const std::size_t place = *places_.find(name);
      const ColumnType& type = columns_[place].type;
      if (type.kind == ColumnKind::text || type.kind == ColumnKind::refused ||
          !type.shape.empty()) {
        fail("the stack ", quote(field), " takes numbers, but the column ", quote(name), " holds ",
             describe(type));
      }
      plan.field.dtype =
          plan.sources.empty() ? type.dtype : stacked_dtype(plan.field.dtype, type.dtype);
      plan.sources.push_back({place, name});
    }
    return with_numbers(std::move(plan));
  }

  void check_all_used() const {
    const auto check = [&](const auto& map, std::string_view option) {
      for (const auto& [name, value] : map) {
        if (!used_.contains(&value))
          fail('`', option, "` names ", quote(name), ", which is none of the table's fields");
      }
    };
    check(options_.dtypes, "dtypes");
    check(options_.nulls, "nulls");
    check(options_.classes, "classes");
    for (const auto& [name, padding] : options_.padding) {
      if (!used_.contains(&padding))
        fail("`padding` names ", quote(name),
             ", which is none of the table's lists of varying length");
    }
  }

 private:
  template <class T>
  const T* entry(const std::map<std::string, T>& map, const std::string& name) const {
    auto found = map.find(name);
    if (found == map.end() && options_.columns.empty() && options_.stack.empty()) {
      found = std::ranges::find(map, column_key(name),
                                [](const auto& pair) { return column_key(pair.first); });
    }
    if (found == map.end()) return nullptr;
    used_.insert(&found->second);
    return &found->second;
  }

  // 0 is a real token or class, while losses pass over -100.
  void choose_padding(FieldPlan& plan) const {
    constexpr double ignored_label = -100;
    Field& field = plan.field;
    const std::string member = field.name.substr(field.name.rfind('.') + 1);
    const bool holds_labels = column_key(member) == "labels" || field.classes.is_given();
    if (const double* given = entry(options_.padding, field.name)) {
      field.padding = *given;
    } else if (holds_labels && field.dtype != at::kBool) {
      field.padding = ignored_label;
    }
    if (field.padding >= 0 || !at::isIntegralType(field.dtype, true) ||
        at::isSignedType(field.dtype)) {
      return;
    }
    if (plan.has_given_dtype) {
      fail(quote(field.name), " is padded with ", field.padding, ", which ",
           dtype_name(field.dtype), " cannot hold; give it another dtype, or another `padding`");
    }
    field.dtype = at::kLong;
  }

  [[nodiscard]] FieldPlan with_numbers(FieldPlan plan) const {
    Field& field = plan.field;
    if (const at::ScalarType* dtype = entry(options_.dtypes, field.name)) {
      field.dtype = *dtype;
      plan.has_given_dtype = true;
    }
    if (field.extent == Extent::padded) choose_padding(plan);
    if (!at::isIntegralType(field.dtype, true) && !at::isFloatingType(field.dtype)) {
      fail(quote(field.name), " cannot have the dtype ", dtype_name(field.dtype));
    }
    const Value* for_all = entry(options_.nulls, field.name);
    for (FieldPlan::Source& source : plan.sources) {
      const Value* own = entry(options_.nulls, source.name);
      const Value* null = own != nullptr ? own : for_all;
      if (null == nullptr) continue;
      const Value::Kind kind = null->kind();
      std::vector<std::int64_t> misfits{0};
      if (kind == Value::Kind::integer || kind == Value::Kind::boolean ||
          kind == Value::Kind::real) {
        const at::Tensor given =
            kind == Value::Kind::real      ? at::scalar_tensor(null->as<double>(), at::kDouble)
            : kind == Value::Kind::integer ? at::scalar_tensor(null->as<std::int64_t>(), at::kLong)
                                           : at::scalar_tensor(null->as<bool>(), at::kBool);
        misfits.clear();
        source.null = converted(given.reshape(1), field.dtype, /*may_round=*/true, misfits);
      }
      if (!misfits.empty()) {
        fail(quote(source.name), " holds ", dtype_name(field.dtype), ", so a null in it cannot be ",
             describe(*null), "; `dtypes` gives it another");
      }
    }
    return plan;
  }

  const std::vector<Column>& columns_;
  const TableOptions& options_;
  NameIndex places_;
  mutable std::set<const void*> used_;
};

}  // namespace

std::vector<Column> unite_columns(std::span<const std::unique_ptr<TableFile>> files,
                                  const TableOptions& options) {
  const auto has_columns = [](const auto& file) { return !file->columns.empty(); };
  const auto first = std::ranges::find_if(files, has_columns);
  if (first == files.end())
    refuse_file(files.front()->source, ErrorKind::damaged, "it has no columns");
  std::vector<Column> united = (*first)->columns;
  for (const auto& file : files) {
    const bool has_rows = std::ranges::any_of(file->parts, &TableFile::Part::rows);
    try {
      if (has_rows || has_columns(file)) unite(united, **first, *file, options);
    } catch (const Error& error) {
      refuse_file(file->source, error.kind(), error.what());
    }
  }
  for (const auto& file : files) {
    for (std::size_t i = 0; i < file->columns.size(); ++i) {
      Column& column = file->columns[i];
      column.type = united[i].type;
      if (column.type.kind != ColumnKind::numbers || !file->are_types_inferred) continue;
      try {
        column.numbers.check_fits(column.type.dtype, column.name, may_round(options, column.name));
      } catch (const Error& error) {
        refuse_file(file->source, error.kind(), error.what());
      }
    }
  }
  return united;
}

std::vector<FieldPlan> plan_fields(const std::vector<Column>& columns,
                                   const TableOptions& options) {
  const Planner planner(columns, options);
  std::vector<FieldPlan> plans;
  if (options.columns.empty() && options.stack.empty()) {
    for (const Column& column : columns) plans.push_back(planner.single(column.name));
  }
  for (const std::string& name : options.columns) plans.push_back(planner.single(name));
  for (const auto& [field, names] : options.stack) plans.push_back(planner.stack(field, names));
  planner.check_all_used();
  return plans;
}

}  // namespace hodcart::detail
