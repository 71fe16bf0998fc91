#pragma once

#include <hodcart/detail/file_system.hpp>

#include "object.hpp"

namespace hodcart::detail::remote {

FileVersion file_version_of(const Store& store, const ObjectVersion& version);
std::unique_ptr<const OpenFile> open_object(std::shared_ptr<RemoteObject> object);
/// How much one reader may fetch ahead of itself.
std::int64_t most_read_ahead();

}  // namespace hodcart::detail::remote
