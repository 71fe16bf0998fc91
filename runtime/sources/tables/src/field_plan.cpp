#include "field_plan.hpp"

#include <hodcart/detail/describe.hpp>

#include "conversion.hpp"

namespace hodcart::detail {
namespace {

using ColumnKind = ColumnType::Kind;

/// The bytes of a number in that dtype, if it is a number that fits.
std::optional<std::string> bytes_in(at::ScalarType dtype, const Value& number) {
  std::string bytes(c10::elementSize(dtype), '\0');
  const auto convert = [&](auto given, at::ScalarType own) {
    const NumberRun run{reinterpret_cast<const char*>(&given), own, 1};
    const bool fits = convert_numbers(run, dtype, /*may_round=*/true, bytes.data()).empty();
    return fits ? std::optional(bytes) : std::nullopt;
  };
  if (number.kind() == Value::Kind::real) return convert(number.as<double>(), at::kDouble);
  if (number.kind() == Value::Kind::integer) return convert(number.as<std::int64_t>(), at::kLong);
  if (number.kind() == Value::Kind::boolean) return convert(number.as<bool>(), at::kBool);
  return std::nullopt;
}

class Planner {
 public:
  Planner(const std::vector<Column>& columns, const TableOptions& options)
      : columns_(columns), options_(options), column_indices_(columns, &Column::name) {}

  std::vector<FieldPlan> plans() && {
    if (wants_all()) {
      for (std::size_t column_index = 0; column_index < columns_.size(); ++column_index)
        add_column(column_index);
    }
    for (const std::string& name : options_.columns) {
      for (const std::size_t column_index : column_indices_of(name)) add_column(column_index);
    }
    for (const auto& [field, names] : options_.stack) add_stack(field, names);
    check_all_used();
    return std::move(plans_);
  }

 private:
  [[nodiscard]] bool wants_all() const {
    return options_.columns.empty() && options_.stack.empty();
  }

  [[nodiscard]] std::vector<std::size_t> column_indices_of(const std::string& name) const {
    std::vector<std::size_t> column_indices = columns_named(name, columns_, column_indices_);
    if (column_indices.empty()) fail("the table has no column ", quote(name));
    return column_indices;
  }

  template <class T>
  const T* entry(const std::map<std::string, T>& map, const std::string& name) {
    auto found = map.find(name);
    if (found == map.end() && !map.empty() && wants_all()) {
      found = std::ranges::find(map, column_key(name),
                                [](const auto& pair) { return column_key(pair.first); });
    }
    if (found == map.end()) return nullptr;
    used_.insert(&found->second);
    return &found->second;
  }

  /// A column's own entry comes before that of its stack.
  template <class T>
  const T* entry(const std::map<std::string, T>& map, const std::string& column,
                 const std::string& field) {
    const T* for_all = entry(map, field);
    const T* own = entry(map, column);
    return own != nullptr ? own : for_all;
  }

  std::shared_ptr<Labeller> labeller_for(const Column& column, const std::string& field) {
    const auto* classes = entry(options_.classes, column.name, field);
    const std::int64_t* buckets = entry(options_.hash, column.name, field);
    if (classes != nullptr && buckets != nullptr) {
      const bool has_own_classes = options_.classes.contains(column.name);
      if (has_own_classes == options_.hash.contains(column.name)) {
        fail("the column ", quote(column.name), " is in both `classes` and `hash`");
      }
      if (has_own_classes) buckets = nullptr;
    }
    if (classes == nullptr && buckets == nullptr) return nullptr;
    const ColumnType& type = column.type;
    if (type.kind == ColumnKind::numbers &&
        !at::isIntegralType(type.dtype, /*includeBool=*/false)) {
      fail("the column ", quote(column.name), " holds ", describe(type), ", but ",
           buckets != nullptr ? "`hash` is" : "classes are", " for text and whole numbers");
    }
    if (buckets != nullptr) {
      if (*buckets < 1) fail("the `hash` of ", quote(column.name), " needs at least one bucket");
      return std::make_shared<Labeller>(*buckets);
    }
    const std::int64_t* unknown = entry(options_.unknown, column.name, field);
    return std::make_shared<Labeller>(column.name, *classes,
                                      unknown != nullptr ? std::optional(*unknown) : std::nullopt);
  }

  FieldPlan::Source source_for(std::size_t column_index, const std::string& field) {
    const Column& column = columns_[column_index];
    if (column.type.kind == ColumnKind::refused) {
      const bool is_decimal = column.type.name.starts_with("decimal");
      fail_unsupported("the column ", quote(column.name), " holds ", describe(column.type),
                       ", which no tensor can; ",
                       is_decimal ? "give it a dtype in `dtypes`, or " : "",
                       "list the other `columns`");
    }
    return {.column = column_index, .name = column.name, .labeller = labeller_for(column, field)};
  }

  /// Most messages lack such members as "name" and "tool_call_id".
  [[nodiscard]] bool is_extra_of_chat(const Column& column) const {
    if (column.path.size() < 2 || column.type.shape.empty()) return false;
    constexpr std::array needed{"role", "from", "content", "value"};
    if (std::ranges::count(needed, column.path[1]) > 0) return false;
    return std::ranges::any_of(columns_, [&](const Column& other) {
      return other.name == column.path[0] + ".role" || other.name == column.path[0] + ".from";
    });
  }

  /// Only the messages that are not to be learned need one.
  [[nodiscard]] bool is_weight_of_message(const Column& column) const {
    constexpr std::array names{"weight", "train", "training"};
    return is_extra_of_chat(column) && std::ranges::count(names, column.path[1]) > 0;
  }

  [[nodiscard]] bool holds_text(const Column& column) {
    if (column.type.kind != ColumnKind::nulls) return column.type.kind == ColumnKind::text;
    const Value* null = entry(options_.nulls, column.name);
    return column.may_be_null || is_extra_of_chat(column) ||
           (null != nullptr && null->kind() == Value::Kind::string);
  }

  void add_column(std::size_t column_index) {
    const Column& column = columns_[column_index];
    FieldPlan::Source source = source_for(column_index, column.name);
    if (!source.labeller && holds_text(column)) return add_text(column, std::move(source));
    const at::DimVector shape = column.type.sizes_of(column.type.shape);
    Field field{column.name, column.type.dtype, {shape.begin(), shape.end()}};
    if (source.labeller) field.dtype = at::kLong;
    if (!column.classes.empty() && !source.labeller) field.classes = column.classes;
    const bool has_classes =
        field.classes.is_given() || (source.labeller && !source.labeller->is_hash());
    if (std::ranges::count(shape, -1) > 0) field.extent = Extent::padded;
    const auto ragged = std::ranges::find(options_.ragged, column_key(column.name), column_key);
    if (ragged != options_.ragged.end() && !shape.empty()) {
      used_.insert(&*ragged);
      field.extent = Extent::ragged;
      field.shape.front() = column.type.permutation.empty() ? -1 : shape.front();
    }
    add_numbers({std::move(field), FieldPlan::Form::numbers, {std::move(source)}}, has_classes);
  }

  void add_text(const Column& column, FieldPlan::Source source) {
    const std::string& name = column.name;
    if (entry(options_.dtypes, name) != nullptr) {
      fail("the column ", quote(name), " holds text, so it takes no dtype");
    }
    const Value* null = entry(options_.nulls, name);
    if (null != nullptr && null->kind() != Value::Kind::string) {
      fail("the column ", quote(name), " holds text, so a null in it cannot be ", describe(*null));
    }
    if (null != nullptr) source.null = null->as<std::string>();
    if (null == nullptr && (column.may_be_null || is_extra_of_chat(column))) source.null = "";
    const std::size_t depth = column.type.shape.size();
    if (depth > 2) {
      fail_unsupported("the column ", quote(name), " holds ", describe(column.type),
                       ", but text may lie at most two lists deep; list the other `columns`");
    }
    Field field = depth == 0 ? text_field(name) : text_list_field(name);
    field.is_binary = column.type.is_binary;
    plans_.push_back(
        {field, depth == 0 ? FieldPlan::Form::text : FieldPlan::Form::text_list, {source}});
    if (depth <= 1) return;
    plans_.push_back(
        {{name + ".counts", at::kLong, {-1}, Extent::ragged}, FieldPlan::Form::counts, {source}});
  }

  void add_stack(const std::string& name, const std::vector<std::string>& names) {
    if (names.empty()) fail("the stack ", quote(name), " has no columns");
    FieldPlan plan{{name}, FieldPlan::Form::stack};
    for (const std::string& stacked : names) {
      for (const std::size_t column_index : column_indices_of(stacked)) {
        const Column& column = columns_[column_index];
        FieldPlan::Source source = source_for(column_index, name);
        const bool is_text = column.type.kind == ColumnKind::text && !source.labeller;
        if (is_text || !column.type.shape.empty()) {
          fail("the stack ", quote(name), " takes numbers, but the column ", quote(column.name),
               " holds ", describe(column.type), is_text ? "; give it `classes` or a `hash`" : "");
        }
        const at::ScalarType dtype = source.labeller ? at::kLong : column.type.dtype;
        plan.field.dtype = plan.sources.empty() ? dtype : common_dtype(plan.field.dtype, dtype);
        plan.sources.push_back(std::move(source));
      }
    }
    plan.field.shape = {std::ssize(plan.sources)};
    add_numbers(std::move(plan), /*has_classes=*/false);
  }

  void add_numbers(FieldPlan plan, bool has_classes) {
    Field& field = plan.field;
    if (const at::ScalarType* dtype = entry(options_.dtypes, field.name)) {
      field.dtype = *dtype;
      plan.has_given_dtype = true;
    }
    if (field.extent == Extent::padded) choose_padding(plan, has_classes);
    if (!at::isIntegralType(field.dtype, true) && !at::isFloatingType(field.dtype)) {
      fail(quote(field.name), " cannot have the dtype ", dtype_name(field.dtype));
    }
    for (FieldPlan::Source& source : plan.sources) {
      if (const Value* null = entry(options_.nulls, source.name, field.name)) {
        source.null = null_for(source, field.dtype, *null);
      } else if (!source.labeller && is_weight_of_message(columns_[source.column])) {
        source.null = null_for(source, field.dtype, field.dtype == at::kBool ? Value(true) : 1);
      }
    }
    plans_.push_back(std::move(plan));
  }

  [[nodiscard]] std::string null_for(const FieldPlan::Source& source, at::ScalarType dtype,
                                     const Value& null) const {
    if (source.labeller && columns_[source.column].classes.empty()) {
      if (null.kind() == Value::Kind::string) return null.as<std::string>();
      if (null.kind() == Value::Kind::integer) return std::to_string(null.as<std::int64_t>());
      fail(quote(source.name), " holds categories, so a null in it cannot be ", describe(null));
    }
    if (std::optional<std::string> bytes = bytes_in(dtype, null)) return *bytes;
    fail(quote(source.name), " holds ", dtype_name(dtype), ", so a null in it cannot be ",
         describe(null), "; `dtypes` gives it another");
  }

  // 0 is a real token or class, while losses pass over -100.
  void choose_padding(FieldPlan& plan, bool has_classes) {
    constexpr double ignored_label = -100;
    Field& field = plan.field;
    const std::string member = field.name.substr(field.name.rfind('.') + 1);
    const bool holds_labels = column_key(member) == "labels" || has_classes;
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

  void check_all_used() const {
    const auto check = [&](const auto& map, std::string_view option, std::string_view what) {
      for (const auto& [name, value] : map) {
        if (used_.contains(&value)) continue;
        fail('`', option, "` names ", quote(name), ", which is none of the table's ", what);
      }
    };
    check(options_.dtypes, "dtypes", "fields");
    check(options_.nulls, "nulls", "fields");
    check(options_.classes, "classes", "fields");
    check(options_.hash, "hash", "fields");
    check(options_.unknown, "unknown", "fields in `classes`");
    check(options_.padding, "padding", "lists that are padded");
    for (const std::string& name : options_.ragged) {
      if (used_.contains(&name)) continue;
      fail("`ragged` names ", quote(name),
           ", which is none of the table's lists of numbers or labels");
    }
  }

  const std::vector<Column>& columns_;
  const TableOptions& options_;
  NameIndex column_indices_;
  std::set<const void*> used_;
  std::vector<FieldPlan> plans_;
};

/// One entry for each column, so that `concat` and `mix` can tell whether two stacks agree.
Classes classes_of_stack(const FieldPlan& plan) {
  std::vector<std::string> digests;
  bool has_any = false;
  for (const FieldPlan::Source& source : plan.sources) {
    digests.emplace_back();
    if (!source.labeller || source.labeller->is_hash()) continue;
    const std::vector<std::string>& names = source.labeller->classes().names();
    digests.back() = concat(names.size(), " classes, with the digest ", Hasher().add(names).text());
    has_any = true;
  }
  return has_any ? Classes(std::move(digests)) : Classes();
}

}  // namespace

TableLayout::TableLayout(std::vector<Column> united, const TableOptions& options)
    : columns(std::move(united)), plans(Planner(columns, options).plans()) {
  update_schema();
}

std::vector<const FieldPlan::Source*> TableLayout::finding() const {
  std::vector<const FieldPlan::Source*> sources;
  for (const FieldPlan& plan : plans) {
    for (const FieldPlan::Source& source : plan.sources) {
      if (source.labeller && source.labeller->is_finding()) sources.push_back(&source);
    }
  }
  return sources;
}

void TableLayout::update_schema() {
  std::vector<Field> fields;
  for (FieldPlan& plan : plans) {
    if (plan.form == FieldPlan::Form::stack) {
      plan.field.classes = classes_of_stack(plan);
    } else if (const auto& labeller = plan.sources.front().labeller) {
      plan.field.classes = labeller->classes();
    }
    fields.push_back(plan.field);
  }
  schema = std::make_shared<const Schema>(std::move(fields));
}

}  // namespace hodcart::detail
