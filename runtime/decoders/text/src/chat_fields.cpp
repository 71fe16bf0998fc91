#include "chat_fields.hpp"

#include <hodcart/detail/text.hpp>

namespace hodcart::detail::text {

std::string text_field_among(const Dataset& dataset, const std::vector<std::string>& names,
                             bool is_list) {
  const std::vector<Field> fields = dataset.fields();
  for (const std::string& name : names) {
    const auto found = std::ranges::find(fields, name, &Field::name);
    if (found == fields.end()) continue;
    const bool is_bytes = found->dtype == at::kByte && found->extent != Extent::fixed;
    if (!is_bytes || found->is_text_list != is_list)
      fail("field ", quote(name), " is not ", is_list ? "a list of text" : "one text");
    return name;
  }
  std::string known;
  for (const Field& field : fields) known += (known.empty() ? "" : ", ") + quote(field.name);
  fail_not_found("there is no field ", quote(names[0]), ", but only ", known);
}

ChatFields::ChatFields(const Dataset& dataset, const std::string& chat)
    : roles_(text_field_among(dataset, {chat + ".role", chat + ".from"}, /*is_list=*/true)),
      contents_(text_field_among(dataset,
                                 {chat + ".content", chat + ".value", chat + ".content.text"},
                                 /*is_list=*/true)),
      has_parts_(contents_ == chat + ".content.text") {
  for (const Field& field : dataset.fields()) {
    if (!field.name.starts_with(chat + '.')) continue;
    names_.push_back(field.name);
    const std::string member = field.name.substr(chat.size() + 1);
    const std::string outermost = member.substr(0, member.find('.'));
    if (!field.is_text_list) {
      if (member == "weight" || member == "train" || member == "training") weights_ = field.name;
    } else if (member == "content.type") {
      part_types_ = field.name;
    } else if (outermost == "tool_calls" || outermost == "function_call") {
      tool_calls_.push_back(field.name);
    }
  }
}

std::vector<Message> ChatFields::read(const Example& example,
                                      std::vector<std::string>& joined) const {
  refuse_tool_calls(example);
  const Texts roles = example.texts(roles_);
  std::vector<std::string_view> contents = example.texts(contents_);
  if (has_parts_) {
    joined = joined_parts(example);
    contents.assign(joined.begin(), joined.end());
  }
  if (roles.size() != contents.size())
    fail_damaged("the chat has ", roles.size(), " roles for ", contents.size(), " messages");

  std::vector<Message> messages;
  messages.reserve(roles.size());
  for (std::size_t i = 0; i < roles.size(); ++i) messages.push_back({roles[i], contents[i]});
  if (!weights_) return messages;

  const at::Tensor weights = example.tensor(*weights_).to(at::kDouble);
  if (weights.numel() != std::ssize(messages))
    fail_damaged(quote(*weights_), " does not have one number for each message");
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const double weight = weights.const_data_ptr<double>()[i];
    if (weight != 0 && weight != 1)
      fail_unsupported(quote(*weights_), " is ", weight, ", but labels can only say 0 or 1");
    messages[i].is_learned = weight == 1;
  }
  return messages;
}

// Without its call, such a message would teach the model to say nothing.
void ChatFields::refuse_tool_calls(const Example& example) const {
  // Some datasets keep the calls as JSON in a string.
  const auto is_call = [](std::string_view text) {
    return !text.empty() && text != "[]" && text != "null";
  };
  for (const std::string& name : tool_calls_) {
    const Texts calls = example.texts(name);
    if (std::none_of(calls.begin(), calls.end(), is_call)) continue;
    fail_unsupported("the chat calls a tool in ", quote(name),
                     ", which a ChatFormat cannot write out; skip such chats with `on_error`, or "
                     "write the calls into the content");
  }
}

std::vector<std::string> ChatFields::joined_parts(const Example& example) const {
  if (part_types_) {
    for (const std::string_view type : example.texts(*part_types_)) {
      if (!type.ends_with("text"))
        fail_unsupported("the chat has a part of the type ", quote(type), ", which is not text");
    }
  }
  const Texts parts = example.texts(contents_);
  std::vector<std::string> joined;
  std::size_t next = 0;
  for (const std::int64_t count : example.span<std::int64_t>(contents_ + ".counts")) {
    std::string& content = joined.emplace_back();
    for (const std::size_t end = next + count; next < end; ++next) content += parts[next];
  }
  return joined;
}

}  // namespace hodcart::detail::text
