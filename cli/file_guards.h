#pragma once

namespace cstrace::cli {

// From now on no Output replaces a file that was read, and a TemporaryFolder is removed however the program ends:
// `cstrace decode | head` ends by a signal.
void guard_files();

}  // namespace cstrace::cli
