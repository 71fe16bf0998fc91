#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/remote.hpp>
#include <hodcart/tokenizer.hpp>

#include "pipeline.hpp"

namespace hodcart {

Tokenizer::Tokenizer(const std::filesystem::path& path) {
  const std::filesystem::path location = detail::given_path(path);
  constexpr std::string_view usual_name = "tokenizer.json";
  constexpr std::int64_t largest = std::int64_t{1} << 28;
  const bool is_folder = detail::is_folder(location);
  if (is_folder &&
      detail::status_of(location / usual_name).kind == detail::FileStatus::Kind::missing) {
    detail::fail_not_found(detail::printable(location.native()), " has no ", usual_name,
                           "; the save_pretrained of transformers writes one");
  }
  const File file(is_folder ? location / usual_name : location);
  if (file.size() > largest)
    detail::refuse_file(file, ErrorKind::unsupported, "a tokenizer has at most 256 MiB");
  pipeline_ = detail::naming_file(
      file, [&] { return detail::text::Pipeline::read(file.read(0, file.size())); });
  if (file.path().filename() == usual_name)
    end_token_ = detail::text::read_end_token(file.path().parent_path(), *pipeline_);
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text,
                                            const EncodeOptions& options) const {
  const auto takes_special = [&](std::string_view) { return options.parse_special_tokens; };
  std::vector<std::int32_t> ids;
  ids.reserve(text.size() / 3 + 4);
  options.add_special_tokens ? pipeline_->encode_in_template(text, {takes_special}, ids)
                             : pipeline_->encode(text, {takes_special}, ids);
  return ids;
}

std::string Tokenizer::decode(std::span<const std::int32_t> ids,
                              const DecodeOptions& options) const {
  return pipeline_->decode(ids, options.skip_special_tokens);
}

std::string Tokenizer::decode(const at::Tensor& ids, const DecodeOptions& options) const {
  if (!ids.defined() || ids.dim() != 1 || !at::isIntegralType(ids.scalar_type(), false))
    detail::fail("decode takes a tensor of whole numbers with one dimension");
  const at::Tensor wide = ids.to(at::kCPU, at::kLong).contiguous();
  std::vector<std::int32_t> narrow;
  for (const std::int64_t id : std::span(wide.const_data_ptr<std::int64_t>(), wide.numel())) {
    if (!std::in_range<std::int32_t>(id)) detail::fail("no token has the id ", id);
    narrow.push_back(static_cast<std::int32_t>(id));
  }
  return decode(narrow, options);
}

std::int64_t Tokenizer::size() const { return pipeline_->size(); }

std::optional<std::int32_t> Tokenizer::id_of(std::string_view token) const {
  return pipeline_->id_of(token);
}

std::optional<std::int32_t> Tokenizer::end_token() const { return end_token_; }

}  // namespace hodcart
