// torch.save before PyTorch 1.6.
//
//     file    = five pickles (magic number, version, system, the value, storage keys), storage*
//     storage = a count of elements in 8 bytes, then the elements; little-endian on any machine

#include "formats.hpp"
#include "torch/rebuild.hpp"
#include "torch/reduce.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view magic_bytes = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view magic_digits = "119547037146038801333356";
constexpr int legacy_version = 1001;

struct Located {
  at::ScalarType dtype;
  std::uint64_t bytes;
  std::optional<std::uint64_t> position{};
  c10::Storage storage{};
};
using Storages = boost::unordered_flat_map<std::string, Located>;

/// The data follows the pickle, and its layout depends on the pickle's ids. A first pass, which
/// makes no tensors, collects those.
class Survey final : public UnpickleHooks {
 public:
  Value persistent(Arguments id) override {
    const std::optional<StorageId> storage = StorageId::parse(id);
    if (!storage) return id[1].as<Object>();
    storages.try_emplace(storage->key, storage->dtype, storage->bytes);
    return {};
  }

  Storages storages;
};

class LegacyHooks final : public StorageHooks {
 public:
  LegacyHooks(Loading& loading, Storages storages)
      : StorageHooks(loading), storages_(std::move(storages)) {}

 private:
  c10::Storage storage_for(const StorageId& id) override {
    const auto found = storages_.find(id.key);
    if (found == storages_.end() || !found->second.position)
      fail_damaged("it is damaged: the storage ", quote(id.key), " is missing");
    Located& located = found->second;
    if (!located.storage) {
      loading_.input.seek(*located.position);
      // Bytes may be viewed as any dtype, and so may a storage that tensors of two dtypes share.
      located.storage =
          loading_.placed(loading_.storage(located.bytes, widest_element), id.location);
    }
    return id.view.is_none() ? located.storage : part_of(located, id);
  }

  c10::Storage part_of(const Located& whole, const StorageId& id) {
    const auto first = id.view[1].as<std::int64_t>();
    const auto count = id.view[2].as<std::int64_t>();
    c10::Storage& part = parts_[concat(id.key, ' ', id.dtype, ' ', first, ' ', count)];
    if (!part) part = storage_view(whole.storage, id.dtype, first, count);
    return part;
  }

  Storages storages_;
  boost::unordered_flat_map<std::string, c10::Storage> parts_;
};

}  // namespace

bool is_legacy(std::string_view start) {
  const std::string_view first_pickle = start.substr(0, 32);
  return first_pickle.find(magic_bytes) != std::string_view::npos ||
         first_pickle.find(magic_digits) != std::string_view::npos;
}

Value read_legacy(Loading& loading) {
  Input& input = loading.input;
  Survey survey;
  const auto next_pickle = [&] { return read_pickle(input, loading.budget, survey); };
  next_pickle();
  if (const std::string version = describe(next_pickle());
      version != describe(Value(legacy_version))) {
    fail_unsupported("it is a legacy torch.save file of the unknown version ", version);
  }
  next_pickle();
  const std::uint64_t start = input.position();
  discard_pickle(input, loading.budget, survey);
  const std::uint64_t end = input.position();

  const Value keys = next_pickle();
  for (const Value& key : elements_of(keys)) {
    const auto found = survey.storages.find(key.as<std::string>());
    if (found == survey.storages.end())
      fail_damaged("it is damaged: nothing uses storage ", describe(key));
    Located& located = found->second;
    if (byte_count(input.number<std::int64_t>(), c10::elementSize(located.dtype)) !=
        located.bytes) {
      fail_damaged("it is damaged: the storage ", describe(key), " has two different sizes");
    }
    located.position = input.position();
    input.skip(located.bytes);
  }

  refuse_more_values(input);

  input.seek(start);
  const std::string pickle(input.take(end - start));
  LegacyHooks hooks(loading, std::move(survey.storages));
  return read_pickle(pickle, loading.budget, hooks);
}

void write_legacy(Saving& saving, const Value& value) {
  Output& out = saving.out;
  out.numbers(Op::proto, std::uint8_t{2}, Op::long1, static_cast<std::uint8_t>(magic_bytes.size()));
  out.write(magic_bytes);
  out.numbers(Op::stop);
  Pickler(out).write_pickle(legacy_version);
  Pickler(out).write_pickle(Dict{{"protocol_version", legacy_version},
                                 {"little_endian", true},
                                 {"type_sizes", Dict{{"short", 2}, {"int", 4}, {"long", 4}}}});
  TensorPickler pickler(out, saving, Format::torch_legacy);
  pickler.write_pickle(value);
  List keys;
  while (keys.size() < saving.sources()) keys.push_back(std::to_string(keys.size()));
  Pickler(out).write_pickle(keys);

  out.expect(out.position() + saving.source_bytes());
  for (const at::ScalarType dtype : pickler.storage_dtypes()) {
    out.numbers(static_cast<std::int64_t>(saving.next_bytes() / c10::elementSize(dtype)));
    saving.write_next();
  }
}

}  // namespace hodcart::detail
