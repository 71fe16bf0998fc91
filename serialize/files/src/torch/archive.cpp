#include "torch/archive.hpp"

#include <boost/unordered/unordered_flat_set.hpp>

#include "formats.hpp"
#include "torch/rebuild.hpp"
#include "torch/reduce.hpp"
#include "unfinished.hpp"

namespace hodcart::detail {
namespace {

// The two halves of a complex number are swapped apart.
void swap_bytes(const c10::Storage& storage, at::ScalarType dtype) {
  const std::size_t width = c10::elementSize(dtype) / (at::isComplexType(dtype) ? 2 : 1);
  if (width == 1) return;
  if (storage.device_type() != at::kCPU) fail("load this big-endian file to the CPU first");
  auto* first = static_cast<char*>(storage.mutable_data());
  for (std::size_t end = width; end <= storage.nbytes(); end += width) {
    std::reverse(first + end - width, first + end);
  }
}

class ArchiveHooks final : public TensorHooks {
 public:
  ArchiveHooks(Loading& loading, ZipReader& zip)
      : TensorHooks(loading), zip_(zip), storages_(zip.size()) {
    const ZipRecord* record = zip.find("byteorder");
    const std::string order = record == nullptr ? "little" : zip.text(*record);
    if (order != "little" && order != "big") fail("its byte order is ", quote(order));
    swaps_ = order == "big" && !loading.is_outline;
  }

 private:
  c10::Storage storage_for(const StorageId& id) override {
    const ZipRecord& record = zip_.require("data/" + id.key);
    if (record.size < id.bytes) {
      fail("it is damaged: the record ", quote(record.name), " has ", record.size,
           " bytes, but its storage has ", id.bytes);
    }
    c10::Storage& storage = storages_[zip_.index_of(record)];
    if (storage) return storage;
    storage = zip_.storage(record, widest_element);
    if (swaps_) swap_bytes(storage, id.dtype);
    return storage = loading_.placed(std::move(storage), id.location);
  }

  void retype(const c10::Storage& storage, at::ScalarType dtype) override {
    if (swaps_ && retyped_.insert(storage.data()).second) swap_bytes(storage, dtype);
  }

  ZipReader& zip_;
  std::vector<c10::Storage> storages_;  // By record.
  bool swaps_;
  boost::unordered_flat_set<const void*> retyped_;
};

}  // namespace

bool is_archive(std::string_view start) { return start.starts_with("PK\3\4"); }

Contents read_archive(Loading& loading) {
  ZipReader zip(loading);
  ArchiveHooks hooks(loading, zip);
  const std::string pickle = zip.text(zip.require("data.pkl"));
  Value value = read_pickle(pickle, loading.budget, hooks);
  if (zip.find("constants.pkl") == nullptr) return {std::move(value), Format::torch};
  Unfinished modules;
  Value state = script_state_dict(zip, modules.add_all(value));
  modules.keep(state);
  return {std::move(state), Format::torchscript};
}

void add_pickled(Output& out, ZipWriter& zip, const Value& value, Format format) {
  Output pickle;
  TensorPickler pickler(pickle, format);
  pickler.write_pickle(value);
  constexpr std::uint64_t headers = 256;  // For each record, at most.
  out.expect(pickle.position() + pickler.storage_bytes() +
             headers * (pickler.storages().size() + 4));
  zip.add("data.pkl", pickle.release());
  zip.add("byteorder", "little");
  for (std::size_t key = 0; key < pickler.storages().size(); ++key) {
    zip.add("data/" + std::to_string(key), pickler.storages()[key].storage);
  }
  zip.add("version", "3\n");
}

void write_archive(Output& out, const Value& value) {
  ZipWriter zip(out);
  add_pickled(out, zip, value, Format::torch);
  zip.finish();
}

}  // namespace hodcart::detail
