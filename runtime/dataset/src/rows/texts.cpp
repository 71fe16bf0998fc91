// A list of text is stored in the bytes of one row, which need not be aligned:
//
//     list = count:u32 end:u32[count] letters
//
// No bytes at all are an empty list too.

#include <hodcart/detail/row_cursor.hpp>
#include <hodcart/detail/token_view.hpp>
#include <hodcart/example.hpp>

namespace hodcart {

Texts::Texts(std::string_view stored) {
  constexpr std::size_t width = sizeof(std::uint32_t);
  if (stored.empty()) return;
  if (stored.size() >= width) size_ = detail::load_at<std::uint32_t>(stored.data(), 0);
  if (stored.size() < width * (size_ + 1)) detail::fail_damaged("its list of text is cut short");
  ends_ = stored.data() + width;
  letters_ = stored.substr(width * (size_ + 1));
}

std::size_t Texts::end_of(std::size_t index) const {
  return detail::load_at<std::uint32_t>(ends_, static_cast<std::int64_t>(index));
}

std::string_view Texts::operator[](std::size_t index) const {
  if (index >= size_) detail::fail("there is no text ", index, " in a list of ", size_);
  const std::size_t begin = index == 0 ? 0 : end_of(index - 1);
  const std::size_t end = end_of(index);
  if (begin > end || end > letters_.size()) detail::fail_damaged("its list of text is damaged");
  return letters_.substr(begin, end - begin);
}

Texts::operator std::vector<std::string_view>() const { return {begin(), end()}; }

std::int64_t detail::text_list_bytes(std::span<const std::string_view> texts) {
  std::size_t bytes = sizeof(std::uint32_t) * (texts.size() + 1);
  for (const std::string_view text : texts) bytes += text.size();
  if (!std::in_range<std::uint32_t>(bytes)) fail_unsupported("a list of text is over 4 GiB");
  return static_cast<std::int64_t>(bytes);
}

void detail::write_text_list(std::span<const std::string_view> texts, char* out) {
  char* const letters = out + sizeof(std::uint32_t) * (texts.size() + 1);
  const auto write_number = [&](std::uint32_t number) {
    std::memcpy(out, &number, sizeof(number));
    out += sizeof(number);
  };
  write_number(texts.size());
  std::uint32_t end = 0;
  for (const std::string_view text : texts) {
    std::ranges::copy(text, letters + end);
    end += text.size();
    write_number(end);
  }
}

void Row::set_texts(std::size_t field, std::span<const std::string_view> texts) {
  const Field& spec = cursor_.schema().at(field);
  if (!spec.is_text_list) detail::fail("field ", detail::describe(spec), " is no list of text");
  resize(field, detail::text_list_bytes(texts));
  detail::write_text_list(texts, reinterpret_cast<char*>(take<std::uint8_t>(field, false).data()));
}

std::span<char> Row::uninitialized_text(std::size_t field, std::int64_t size) {
  if (const Field& spec = cursor_.schema().at(field); spec.is_text_list) {
    detail::fail("field ", detail::quote(spec.name), " is a list of text; write it with set_texts");
  }
  resize(field, size);
  const std::span<std::uint8_t> bytes = take<std::uint8_t>(field, false);
  return {reinterpret_cast<char*>(bytes.data()), bytes.size()};
}

void Row::set_text(std::size_t field, std::string_view text) {
  std::ranges::copy(text, uninitialized_text(field, std::ssize(text)).begin());
}

}  // namespace hodcart
