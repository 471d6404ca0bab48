// The input is the INI files of a snapshot, in the order of `names`, with a form feed between them.
#include <array>

#include "base/error.h"
#include "support.h"
#include "tracefile/snapshot/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace cstrace;
    constexpr std::array names{"snapshot.ini", "trace.ini", "a.ini", "b.ini", "c.ini", "d.ini"};
    static const std::string buffer = fuzz::write_scratch_file("trace.bin", as_bytes("sixteen bytes..."));
    std::string_view rest = as_text({data, size});
    // Nothing but the scratch folder is to be read.
    if (rest.find_first_of("/\\") != std::string_view::npos) return 0;
    for (const char* name : names) {
        const std::string_view text = rest.substr(0, rest.find('\f'));
        rest.remove_prefix(std::min(text.size() + 1, rest.size()));
        fuzz::write_scratch_file(name, as_bytes(text));
    }
    try {
        fuzz::check_model(tracefile::read_snapshot(fuzz::scratch_folder()));
        tracefile::snapshot_files(fuzz::scratch_folder());
    } catch (const Error&) {
        // Refusing is right.
    }
    return 0;
}
