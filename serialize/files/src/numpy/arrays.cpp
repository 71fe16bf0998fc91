// NumPy's files. An .npy is a header and the elements; an .npz is a zip file of one KEY.npy for
// each array.

#include <boost/locale/utf.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/detail/npy_header.hpp>

#include "about.hpp"
#include "formats.hpp"
#include "key_path.hpp"
#include "losses.hpp"
#include "text.hpp"
#include "zip.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view npy_suffix = ".npy";

std::uint64_t element_bytes(const NpyHeader& header) {
  const std::size_t width = header.letter_bytes > 0 ? header.letters * header.letter_bytes
                                                    : c10::elementSize(header.dtype);
  return width == 0 ? 0 : byte_count(element_count(header.shape), width);
}

/// NumPy fills a text up with NULs, and has a code point for each letter of its type "U".
Value text_in(std::string_view element, const NpyHeader& header) {
  if (header.letter_bytes == 1)
    return Bytes{std::string(element.substr(0, element.find_last_not_of('\0') + 1))};
  std::string text;
  for (; !element.empty(); element.remove_prefix(sizeof(std::uint32_t))) {
    std::uint32_t point = 0;
    element.copy(reinterpret_cast<char*>(&point), sizeof(point));
    if (header.is_big_endian) point = __builtin_bswap32(point);
    if (!boost::locale::utf::is_valid_codepoint(point))
      fail_damaged("it has a text that is not Unicode");
    boost::locale::utf::utf_traits<char>::encode(point, std::back_inserter(text));
  }
  return text.erase(text.find_last_not_of('\0') + 1);
}

/// Nested lists of the texts from that dimension on, as `tolist` gives them.
Value texts_in(std::string_view elements, const NpyHeader& header, std::size_t dim = 0,
               std::int64_t first = 0) {
  const std::int64_t width = header.letters * header.letter_bytes;
  const at::IntArrayRef shape(header.shape);
  if (dim == shape.size()) return text_in(elements.substr(first * width, width), header);
  const std::int64_t stride =
      c10::multiply_integers(header.is_fortran_order ? shape.slice(0, dim) : shape.slice(dim + 1));
  List texts;
  for (std::int64_t i = 0; i < shape[dim]; ++i)
    texts.push_back(texts_in(elements, header, dim + 1, first + i * stride));
  return texts;
}

Value read_texts(const std::string& member, const NpyHeader& header) {
  std::vector<std::int64_t> at_least_one = header.shape;
  std::ranges::replace(at_least_one, 0, 1);
  constexpr std::size_t most_dimensions = 4;
  if (header.shape.size() > most_dimensions ||
      std::cmp_greater(element_count(at_least_one), 8 * member.size())) {
    fail_unsupported("it is an array of text with the shape ", at::IntArrayRef(header.shape),
                     ", which needs too many lists");
  }
  return texts_in(std::string_view(member).substr(header.bytes), header);
}

// It is no view to autograd, as the result of `permute` would be.
at::Tensor array_in(Loading& loading, c10::Storage storage, const NpyHeader& header) {
  if (header.is_big_endian && !loading.is_unread()) swap_bytes(storage, header.dtype);
  storage = loading.placed(std::move(storage), "cpu");
  if (!header.is_fortran_order) {
    return contiguous_view_of(std::move(storage), header.dtype, header.shape);
  }
  std::vector<std::int64_t> strides(header.shape.size(), 1);
  for (std::size_t dim = 1; dim < strides.size(); ++dim) {
    strides[dim] = strides[dim - 1] * std::max<std::int64_t>(header.shape[dim - 1], 1);
  }
  return view_of(std::move(storage), header.dtype, header.shape, strides, 0);
}

Value read_member(Loading& loading, ZipReader& zip, const ZipRecord& record) {
  std::string start = zip.start_of(record, npy_preamble_bytes);
  if (!is_npy(start)) {
    if (record.name.ends_with(npy_suffix))
      fail_damaged("it is damaged: it does not begin as an .npy does");
    return Bytes{zip.text(record)};  // As NumPy gives it.
  }
  start = zip.start_of(record, npy_header_bytes(start));
  const NpyHeader header = read_npy_header(start, /*takes_text=*/true);
  const std::uint64_t bytes = element_bytes(header);
  if (record.size - header.bytes != bytes) {
    fail_damaged("it is damaged: its shape ", at::IntArrayRef(header.shape), " needs ", bytes,
                 " bytes, but it has ", record.size - header.bytes);
  }
  if (header.letter_bytes > 0) return read_texts(zip.text(record), header);
  return array_in(loading,
                  loading.is_unread() && record.is_compressed()
                      ? allocate_storage(bytes)
                      : zip.storage(record, c10::elementSize(header.dtype), start),
                  header);
}

// What an archiver adds when the arrays are packed by hand.
bool is_litter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/");
}

/// Adds the tensor's elements as a source, and returns the header that goes before them.
std::string add_array(Saving& saving, std::string_view name, const at::Tensor& tensor) {
  if (!npy_holds(tensor.scalar_type())) {
    refuse_key(name, "is ", dtype_name(tensor.scalar_type()),
               ", which NumPy has no type for; cast it, or save it as safetensors");
  }
  const std::vector<std::int64_t> sizes(tensor.sizes().rbegin(), tensor.sizes().rend());
  const std::vector<std::int64_t> strides(tensor.strides().rbegin(), tensor.strides().rend());
  const at::Tensor reversed = tensor.detach().as_strided(sizes, strides);
  const bool is_fortran_order = !tensor.is_contiguous() && reversed.is_contiguous();
  if (is_fortran_order) saving.watch(tensor);
  saving.add({.storage = tensor.storage(), .elements = is_fortran_order ? reversed : tensor});
  return npy_header_for(tensor.scalar_type(), tensor.sizes(), is_fortran_order);
}

void check_member_name(const std::string& name,
                       const boost::unordered_flat_set<std::string_view>& names) {
  constexpr std::size_t longest = 0xffff - npy_suffix.size();
  if (name.size() > longest) refuse_key(name, "is a name of over ", longest, " bytes");
  if (name.find('\0') != std::string::npos) refuse_key(name, "is a name with a NUL character");
  if (is_litter(name + std::string(npy_suffix))) refuse_key(name, "is a name that archivers use");
  const std::string_view stem = std::string_view(name).substr(0, name.rfind('.'));
  if (name.ends_with(npy_suffix) && names.contains(stem)) {
    refuse_key(name, "is a name that NumPy would take for ", quote(stem));
  }
}

}  // namespace

Value read_npy(Loading& loading) {
  Input& input = loading.input;
  const NpyHeader header =
      read_npy_header(input.peek(npy_header_bytes(input.peek(npy_preamble_bytes))));
  input.skip(header.bytes);
  c10::Storage storage = loading.storage(element_bytes(header), c10::elementSize(header.dtype));
  if (input.left() > 0) refuse_several_values(concat("the first ends at byte ", input.position()));
  return array_in(loading, std::move(storage), header);
}

void write_npy(Saving& saving, const Value& value) {
  if (value.kind() != Value::Kind::tensor) {
    refuse_key("", "is ", describe(value.kind()),
               ", but an .npy holds one tensor; an .npz takes named ones");
  }
  const auto tensor = value.as<at::Tensor>();
  check_dense("", tensor, ", but an .npy holds only a dense tensor");
  refuse_losses(value, "an .npy");
  const std::string header = add_array(saving, "", tensor);
  saving.out.expect(header.size() + saving.source_bytes());
  saving.out.write(header);
  saving.write_next();
}

bool is_npz(const ZipReader& zip) {
  if (zip.find("data.pkl") != nullptr) return false;
  return zip.size() == 0 || std::ranges::any_of(zip.names_under(""), [](std::string_view name) {
           return name.ends_with(npy_suffix);
         });
}

Value read_npz(Loading& loading, ZipReader& zip) {
  Dict arrays;
  for (const std::string_view name : zip.names_under("")) {
    if (is_litter(name)) continue;
    const std::string_view key =
        name.substr(0, name.size() - (name.ends_with(npy_suffix) ? npy_suffix.size() : 0));
    if (arrays.contains(string_or_bytes(key)))
      fail_damaged("it has two members named ", quote(key));
    arrays.set(string_or_bytes(key),
               about(quote(key), [&] { return read_member(loading, zip, zip.require(name)); }));
  }
  return arrays;
}

void write_npz(Saving& saving, const Value& value) {
  const auto arrays = dense_tensors(value, "an .npz");
  boost::unordered_flat_set<std::string_view> names;
  for (const auto& [name, tensor] : arrays) names.insert(name);
  std::vector<std::string> headers;
  for (const auto& [name, tensor] : arrays) {
    check_member_name(name, names);
    headers.push_back(add_array(saving, name, tensor));
  }
  constexpr std::uint64_t usual_headers = 384;  // NumPy's and zip's, for each array.
  saving.out.expect(saving.source_bytes() + usual_headers * arrays.size());
  ZipWriter zip(saving.out, "");
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    zip.add_next_source(arrays[i].first + std::string(npy_suffix), saving, headers[i]);
  }
  zip.finish();
}

}  // namespace hodcart::detail
