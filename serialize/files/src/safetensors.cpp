// file   = the header's length in 8 bytes, the header, data with no gaps
// header = {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...,
//           "__metadata__": {"text": "text", ...}}

#include <hodcart/detail/nodes.hpp>
#include <nlohmann/json.hpp>

#include "formats.hpp"
#include "json.hpp"
#include "key_path.hpp"
#include "losses.hpp"
#include "name_table.hpp"
#include "text.hpp"

namespace hodcart {
namespace detail {
namespace {

using Json = nlohmann::json;
using Kind = Value::Kind;

constexpr std::uint64_t largest_header = 100'000'000;  // The reference reader's limit.

constexpr NameOf<at::ScalarType> dtypes[]{
    {at::kFloat, "F32"},
    {at::kHalf, "F16"},
    {at::kBFloat16, "BF16"},
    {at::kDouble, "F64"},
    {at::kLong, "I64"},
    {at::kInt, "I32"},
    {at::kShort, "I16"},
    {at::kChar, "I8"},
    {at::kUInt64, "U64"},
    {at::kUInt32, "U32"},
    {at::kUInt16, "U16"},
    {at::kByte, "U8"},
    {at::kBool, "BOOL"},
    {at::kComplexFloat, "C64"},
    {at::kFloat8_e4m3fn, "F8_E4M3"},
    {at::kFloat8_e4m3fnuz, "F8_E4M3FNUZ"},
    {at::kFloat8_e5m2, "F8_E5M2"},
    {at::kFloat8_e5m2fnuz, "F8_E5M2FNUZ"},
    {at::kFloat8_e8m0fnu, "F8_E8M0"},
    {at::kFloat4_e2m1fn_x2, "F4"},
};

// The format counts 4-bit numbers singly along the last dimension; PyTorch counts them in pairs.
constexpr at::ScalarType paired = at::kFloat4_e2m1fn_x2;

struct Entry {
  std::string name;
  at::ScalarType dtype;
  std::vector<std::int64_t> shape;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  at::Tensor tensor{};
};

Entry parse_entry(const std::string& name, const Value& fields) try {
  const std::optional<at::ScalarType> dtype = value_in(dtypes, fields["dtype"].as<std::string>());
  if (!dtype) fail_unsupported("libtorch has no dtype like ", describe(fields["dtype"]));
  Entry entry{name,
              *dtype,
              {},
              fields["data_offsets"][0].as<std::uint64_t>(),
              fields["data_offsets"][1].as<std::uint64_t>()};
  for (const Value& size : fields["shape"].as<List>())
    entry.shape.push_back(size.as<std::int64_t>());
  if (dtype == paired) {
    if (entry.shape.empty() || entry.shape.back() % 2 != 0)
      fail_damaged("its 4-bit numbers do not pair up");
    entry.shape.back() /= 2;
  }
  if (entry.begin + byte_count(element_count(entry.shape), c10::elementSize(*dtype)) != entry.end) {
    fail_damaged("its shape does not match its ", entry.end - entry.begin, " bytes");
  }
  return entry;
} catch (const Error& error) {
  fail_as(error.kind(), "its header is wrong about ", quote(name), ": ", error.what());
}

std::vector<Entry*> sorted_by(std::vector<Entry>& entries, auto key) {
  std::vector<Entry*> sorted;
  sorted.reserve(entries.size());
  for (Entry& entry : entries) sorted.push_back(&entry);
  std::ranges::stable_sort(sorted, {}, key);
  return sorted;
}

std::vector<Entry> flattened(const Value& value) {
  std::vector<Entry> entries;
  for (auto& [name, tensor] : dense_tensors(value, "safetensors")) {
    if (name_in(dtypes, tensor.scalar_type()).empty() ||
        (tensor.scalar_type() == paired && tensor.dim() == 0)) {
      refuse_key(name, "is ", dtype_name(tensor.scalar_type()), ", which safetensors cannot hold");
    }
    if (name == metadata_key) refuse_key(name, "would be the name of two things");
    entries.push_back({std::move(name), tensor.scalar_type(), tensor.sizes().vec(), 0, 0, tensor});
    if (tensor.scalar_type() == paired) entries.back().shape.back() *= 2;
  }
  return entries;
}

std::string header_for(const std::vector<Entry>& entries,
                       const std::map<std::string, std::string>& metadata) {
  // The library only quotes: its containers allocate in their destructors, where a failure is
  // fatal.
  std::string header = "{";
  const auto begin_member = [&](std::string_view name) {
    header += (header.ends_with('{') ? "" : ",") + Json(name).dump() + ':';
  };
  if (!metadata.empty()) {
    begin_member(metadata_key);
    header += '{';
    for (const auto& [key, text] : metadata) {
      if (!is_utf8(key) || !is_utf8(text))
        fail_unsupported("the metadata ", quote(key), " is not UTF-8");
      begin_member(key);
      header += Json(text).dump();
    }
    header += '}';
  }
  for (const Entry& entry : entries) {
    begin_member(entry.name);
    header += concat(R"({"dtype":")", name_in(dtypes, entry.dtype), R"(","shape":)",
                     at::IntArrayRef(entry.shape), R"(,"data_offsets":[)", entry.begin, ',',
                     entry.end, "]}");
  }
  header += '}';
  header.append(-header.size() % sizeof(std::uint64_t), ' ');
  if (header.size() > largest_header)
    fail_unsupported("its header would pass safetensors' limit of 100 MB");
  return header;
}

}  // namespace

// The upper half of the header's length, and the header's first byte that is not white space.
bool is_safetensors(std::string_view start) {
  if (start.size() <= 8 || start.substr(4, 4) != std::string_view("\0\0\0\0", 4)) return false;
  const std::size_t first = start.find_first_not_of(" \t\r\n", 8);
  return first == std::string_view::npos ? start.size() > 64 : start[first] == '{';
}

Value read_safetensors(Loading& loading) {
  Input& input = loading.input;
  const auto length = input.number<std::uint64_t>();
  if (length > largest_header)
    fail_unsupported("its header claims ", length, " bytes; the limit is 100 MB");
  const Value header = read_json(input.take(length), "its header");

  Dict tensors;
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.as<Dict>()) {
    if (held_text(name) != metadata_key) {
      entries.push_back(parse_entry(held_text(name), fields));
    } else if (!fields.is_none()) {
      for (const auto& [key, text] : fields.as<Dict>()) {
        if (text.kind() != Kind::string)
          fail_damaged("its metadata ", describe(key), " is not a string");
      }
      set_attribute(tensors, metadata_key, fields);
    }
  }

  const std::uint64_t start = input.position();
  for (Entry* entry : sorted_by(entries, [](Entry* e) { return std::pair(e->begin, e->end); })) {
    if (entry->begin != input.position() - start) {
      fail_damaged("it is damaged: ", quote(entry->name),
                   " overlaps another tensor or follows a gap");
    }
    c10::Storage storage =
        loading.storage(entry->end - entry->begin, c10::elementSize(entry->dtype));
    entry->tensor =
        contiguous_view_of(loading.placed(std::move(storage), "cpu"), entry->dtype, entry->shape);
  }
  if (input.left() > 0)
    fail_damaged("it is damaged: ", input.left(), " bytes follow its last tensor");
  for (Entry& entry : entries) tensors.set(std::move(entry.name), std::move(entry.tensor));
  return tensors;
}

void write_safetensors(Saving& saving, const Value& value, const SaveOptions& options) {
  std::vector<Entry> entries = flattened(value);
  // With the widest elements first, every tensor is aligned and can be mapped.
  const auto in_file = sorted_by(entries, [](Entry* e) { return -e->tensor.element_size(); });
  std::uint64_t size = 0;
  for (Entry* entry : in_file) {
    entry->begin = size;
    entry->end = size += entry->tensor.nbytes();
    saving.add({.storage = entry->tensor.storage(), .elements = entry->tensor});
  }
  std::map<std::string, std::string> merged = options.metadata;
  merged.merge(metadata(value));
  const std::string header = header_for(entries, merged);

  saving.out.expect(header.size() + size);
  saving.out.numbers(std::uint64_t{header.size()});
  saving.out.write(header);
  for (std::size_t left = entries.size(); left > 0; --left) saving.write_next();
}

}  // namespace detail

std::map<std::string, std::string> metadata(const Value& loaded) {
  std::map<std::string, std::string> found;
  const Value entries = detail::attribute_of(loaded, detail::metadata_key);
  if (entries.is_none()) return found;
  for (const auto& [key, text] : entries.as<Dict>()) {
    found.emplace(key.as<std::string>(), text.as<std::string>());
  }
  return found;
}

}  // namespace hodcart
