#include "torch/pickled_records.hpp"

#include <boost/unordered/unordered_flat_set.hpp>

#include "formats.hpp"
#include "torch/rebuild.hpp"
#include "torch/reduce.hpp"

namespace hodcart::detail {
namespace {

class ArchiveHooks final : public StorageHooks {
 public:
  ArchiveHooks(Loading& loading, ZipReader& zip, std::string folder)
      : StorageHooks(loading), zip_(zip), folder_(std::move(folder)), storages_(zip.size()) {
    const ZipRecord* record = zip.find("byteorder");
    const std::string order = record == nullptr ? "little" : zip.text(*record);
    if (order != "little" && order != "big") fail_unsupported("its byte order is ", quote(order));
    swaps_ = order == "big" && !loading.is_outline;
  }

 private:
  c10::Storage storage_for(const StorageId& id) override {
    const ZipRecord& record = zip_.require(folder_ + id.key);
    if (record.size < id.bytes) {
      fail_damaged("it is damaged: the record ", quote(record.name), " has ", record.size,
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
  std::string folder_;
  std::vector<c10::Storage> storages_;  // By record.
  bool swaps_;
  boost::unordered_flat_set<const void*> retyped_;
};

}  // namespace

Value read_pickled(Loading& loading, ZipReader& zip, const std::string& name) {
  ArchiveHooks hooks(loading, zip, name + '/');
  return read_pickle(zip.text(zip.require(name + ".pkl")), loading.budget, hooks);
}

void add_pickled(Saving& saving, ZipWriter& zip, const Value& value, Format format) {
  Output pickle;
  TensorPickler(pickle, saving, format).write_pickle(value);
  constexpr std::uint64_t headers = 256;  // For each record, at most.
  saving.out.expect(pickle.position() + saving.source_bytes() + headers * (saving.sources() + 4));
  zip.add("data.pkl", pickle.release());
  zip.add("byteorder", "little");
  for (std::size_t key = 0; key < saving.sources(); ++key) {
    zip.add_next_source("data/" + std::to_string(key), saving);
  }
  zip.add("version", "3\n");
}

}  // namespace hodcart::detail
