#pragma once

#include <hodcart/detail/file_system.hpp>

#include "object.hpp"

namespace hodcart::detail::remote {

/// For s3://, hf://, https:// and http://.
const FileSystem& stores();
/// The file, if a listing has it or can be asked. Null in any other case, also after a failure.
std::shared_ptr<RemoteObject> listed_object(const std::string& address);

}  // namespace hodcart::detail::remote
