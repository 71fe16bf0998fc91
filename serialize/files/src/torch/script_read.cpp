// TorchScript archives: a pickled module, and source code that says which attributes are state.

#include <boost/algorithm/string/replace.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/detail/nodes.hpp>

#include "formats.hpp"
#include "key_path.hpp"
#include "torch/script_read.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;
using Names = boost::unordered_flat_set<std::string>;

struct ModuleClass {
  Names parameters;
  std::optional<Names> buffers;  // Old archives do not list them.
  std::string methods;
};

// From a line such as:  __parameters__ = ["weight", "bias", ]
Names quoted_names(std::string_view line) {
  Names names;
  std::optional<std::string> open;
  for (const char letter : line) {
    if (letter != '"') {
      if (open) *open += letter;
    } else if (open) {
      names.insert(*std::exchange(open, std::nullopt));
    } else {
      open.emplace();
    }
  }
  return names;
}

// TorchScript numbers classes as it meets them, so equal models differ in those numbers.
std::string without_mangling(std::string_view line) {
  constexpr std::string_view mark = "___torch_mangle_";
  std::string text;
  for (std::size_t found = 0; (found = line.find(mark)) != std::string_view::npos;) {
    text += line.substr(0, found);
    line.remove_prefix(
        std::min(line.find_first_not_of("0123456789.", found + mark.size()), line.size()));
  }
  return text.append(line);
}

class ScriptReader {
 public:
  explicit ScriptReader(ZipReader& zip) : zip_(zip) {
    ordered_dict_parts(state_).is_ordered = true;
  }

  void add_module(const std::string& prefix, const Value& module) {
    const ModuleClass& declared = *class_of(module);
    one_level_down(depth_, [&] {
      const bool is_first_visit = seen_.insert(identity_of(module)).second;
      if (is_first_visit && !declared.methods.empty()) {
        budget_.charge(true, declared.methods.size() / 64);
        methods_.emplace_back(joined(prefix, "<code>"), declared.methods);
      }
      const Value fields = module.as<Object>().state();
      // A quantized layer has a state of its own making.
      if (fields.kind() != Kind::dict) return add_contents(prefix, fields, state_);

      const Named attributes = *children(fields);
      const auto is_buffer = [&](const std::string& name) {
        return !declared.buffers || declared.buffers->contains(name);
      };
      for (const auto& [name, value] : attributes) {
        budget_.charge(is_first_visit, prefix.size() + name.size());
        if (value.kind() == Kind::tensor && declared.parameters.contains(name)) {
          state_.set(joined(prefix, name), value);
        }
      }
      for (const auto& [name, value] : attributes) {
        if (value.kind() == Kind::tensor && is_buffer(name))
          state_.set(joined(prefix, name), value);
      }
      for (const auto& [name, value] : attributes) {
        if (class_of(value) != nullptr) {
          add_module(joined(prefix, name), value);
        } else if (!state_.contains(joined(prefix, name))) {
          add_attribute(joined(prefix, name), value);
        }
      }
    });
  }

  void add_attribute(const std::string& name, const Value& value) {
    const bool is_packed_weight = value.kind() == Kind::object &&
                                  object_node(value).module.starts_with("__torch__.torch.classes");
    add_contents(name, is_packed_weight ? value.as<Object>().state() : value,
                 is_packed_weight ? state_ : others_);
  }

  Contents finish() {
    boost::unordered_flat_set<const void*> named;
    for (const auto& [name, tensor] : state_) named.insert(identity_of(tensor));
    // A frozen module has turned all of its state into constants.
    Dict others = state_.empty() ? state_ : Dict();
    for (const auto& [name, tensor] : others_) {
      if (!named.contains(identity_of(tensor))) others.set(name, tensor);
    }
    if (others.is(state_)) others = Dict();
    // With no code, these are not a module's settings but what someone wrote to an archive.
    if (methods_.empty()) {
      for (const auto& [name, value] : std::exchange(settings_, {})) {
        if (!value.is_none() && name != "training" && !name.ends_with(".training"))
          others.set(name, value);
      }
    }
    if (!others.empty()) set_attribute(state_, script_attributes_key, others);
    methods_.insert(methods_.end(), settings_.begin(), settings_.end());
    return {state_, Format::torchscript, std::move(methods_)};
  }

  // Null for anything that is not a module.
  const ModuleClass* class_of(const Value& value) {
    if (value.kind() != Kind::object) return nullptr;
    const auto& object = object_node(value);
    if (files_read_.insert(object.module).second) read_classes(object.module);
    const auto found = classes_.find(joined(object.module, object.name));
    return found == classes_.end() ? nullptr : &found->second;
  }

 private:
  void add_contents(const std::string& prefix, const Value& value, Dict& tensors) {
    const auto add = [&](const std::string& key, const Value& leaf) {
      const std::string name = key.empty() ? prefix : joined(prefix, key);
      budget_.charge(is_first_sight(value), name.size());
      if (has_elements(leaf)) return tensors.set(name, leaf);
      settings_.emplace_back(
          name, leaf.kind() < Kind::list ? leaf : Value(without_mangling(key_text(leaf))));
    };
    for_each_leaf(value, {}, [&](const std::string& key, const Value& leaf, Met met) {
      if (met == Met::leaf) add(key, leaf);
    });
    if (value.kind() >= Kind::list) {
      for (const Detail& detail : details_in(value)) {
        if (has_elements(detail.value)) add(detail.name, detail.value);
      }
      seen_.insert(identity_of(value));
    }
  }

  [[nodiscard]] bool is_first_sight(const Value& value) const {
    return !seen_.contains(identity_of(value));
  }

  void read_classes(const std::string& module) {
    const ZipRecord* record =
        zip_.find("code/" + boost::replace_all_copy(module, ".", "/") + ".py");
    if (record == nullptr) return;
    std::istringstream source(zip_.text(*record));
    source.exceptions(std::ios::badbit);
    ModuleClass* current = nullptr;
    for (std::string line; std::getline(source, line);) {
      if (line.starts_with("class ")) {
        const bool is_module = line.ends_with("(Module):");
        current =
            is_module ? &classes_[joined(module, line.substr(6, line.find('(') - 6))] : nullptr;
      } else if (current != nullptr && line.starts_with("  __parameters__ = ")) {
        current->parameters = quoted_names(line);
      } else if (current != nullptr && line.starts_with("  __buffers__ = ")) {
        current->buffers = quoted_names(line);
      } else if (current != nullptr && (line.starts_with("  def ") || !current->methods.empty() ||
                                        line.find(" : Final[") != std::string::npos)) {
        current->methods += without_mangling(line) + '\n';
      }
    }
  }

  ZipReader& zip_;
  Dict state_;
  Dict others_;
  Named methods_;
  Named settings_;
  Names files_read_;
  std::map<std::string, ModuleClass> classes_;
  boost::unordered_flat_set<const void*> seen_;
  PathBudget budget_;
  int depth_ = 0;
};

}  // namespace

Contents script_contents(ZipReader& zip, const Value& module, const Value& constants) {
  ScriptReader reader(zip);
  if (reader.class_of(module) == nullptr) {
    fail_damaged(
        "it is damaged: it is a TorchScript archive, but the code of its module is missing");
  }
  reader.add_module("", module);
  std::size_t index = 0;
  for (const Value& constant : elements_of(constants)) {
    reader.add_attribute("CONSTANTS.c" + std::to_string(index++), constant);  // As the code has it.
  }
  Contents contents = reader.finish();
  for (const std::string_view name :
       contents.script.empty() ? std::vector<std::string_view>() : zip.names_under("extra/")) {
    contents.script.emplace_back(name, Bytes{zip.text(zip.require(name))});
  }
  return contents;
}

}  // namespace hodcart::detail
