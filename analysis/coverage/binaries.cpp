#include "analysis/coverage/binaries.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "disasm/dwarf/debug_info.h"
#include "disasm/elf/object_files.h"

namespace cstrace::analysis {
namespace {

bool is_system_binary(std::string_view path) {
    constexpr std::array prefixes{"[",        "//anon", "/lib/",         "/lib32/",   "/lib64/",
                                  "/bin/",    "/sbin/", "/usr/lib",      "/usr/bin/", "/usr/sbin/",
                                  "/system/", "/apex/", "/usr/aarch64-", "/usr/arm-"};
    // The C library and its loader, wherever their sysroot lies.
    constexpr std::array names{"ld-linux", "ld-musl", "libc.so", "libm.so", "libgcc_s.so", "libstdc++.so"};
    return std::ranges::any_of(prefixes, [&](const char* prefix) { return path.starts_with(prefix); }) ||
           std::ranges::any_of(names, [&](const char* name) { return file_name(path).starts_with(name); });
}

// Leaves out the binaries with no source lines, unless no other binary would remain.
void drop_bare_binaries(std::vector<const decode::BinaryProfile*>& chosen, const CoverageOptions& options,
                        Coverage& coverage) {
    const auto is_bare = [](const decode::BinaryProfile* binary) { return !has_source_lines(*binary->image); };
    if (std::ranges::all_of(chosen, is_bare)) return;
    for (const decode::BinaryProfile* binary : chosen) {
        if (!is_bare(binary)) continue;
        // With --include it may be only a test program, and the sources that are asked for are checked by themselves.
        if (options.include.empty() && binary->path.starts_with(coverage.root + '/'))
            coverage.uncounted.push_back(binary->path);
        coverage.warnings.push_back(
            fmt::format("{} is left out, since it has no debug information; build it with -g, or choose with --binary",
                        binary->path));
    }
    std::erase_if(chosen, is_bare);
}

}  // namespace

bool has_source_lines(const disasm::Image& image) {
    return image.debug_info() != nullptr && image.debug_info()->describes_code();
}

std::vector<const decode::BinaryProfile*> choose_binaries(const decode::Profile& profile,
                                                          const CoverageOptions& options, Coverage& coverage) {
    std::vector<const decode::BinaryProfile*> chosen;
    std::vector<std::string> system_names;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        if (!options.binaries_are_chosen && is_system_binary(binary.path)) {
            system_names.emplace_back(file_name(binary.path));
        } else if (binary.image) {
            chosen.push_back(&binary);
            if (binary.image->debug_info() == nullptr && !binary.image->debug_problem().empty())
                coverage.warnings.push_back(binary.image->debug_problem());
        } else {
            const std::string build = binary.build_id.empty() ? "" : " with build ID " + binary.build_id;
            ++coverage.gaps[{decode::GapCause::missing_code, binary.path,
                             fmt::format("put a copy{} under --symfs", build)}];
        }
    }
    for (const auto& [gap, count] : coverage.gaps) {
        if (!gap.is_of_code() || (!options.binaries_are_chosen && is_system_binary(gap.detail))) continue;
        if (chosen.empty()) fail("there is nothing to cover without {}: {}", gap.detail, gap.explanation);
        const auto ran = std::ranges::find(profile.binaries, gap.detail, &decode::BinaryProfile::path);
        const bool absent = ran != profile.binaries.end() ? !ran->image : !options.binaries_are_chosen;
        if (absent && std::ranges::count(coverage.absent_binaries, gap.detail) == 0) {
            coverage.absent_binaries.push_back(gap.detail);
        }
    }
    if (!options.binaries_are_chosen) drop_bare_binaries(chosen, options, coverage);
    if (!chosen.empty() || !options.objects.empty()) return chosen;
    if (system_names.empty()) fail("there is nothing to cover: no code ran");
    fail("only system binaries ran ({}); choose among them with --binary", join(system_names, ", "));
}

std::vector<decode::BinaryProfile> open_objects(const CoverageOptions& options,
                                                const std::vector<const decode::BinaryProfile*>& chosen) {
    std::vector<decode::BinaryProfile> objects;
    for (const std::string& path : options.objects) {
        const std::vector<std::shared_ptr<const disasm::Image>> images = disasm::open_object_files(path, options.symfs);
        if (std::ranges::none_of(images, [](const auto& image) { return has_source_lines(*image); }))
            fail("--object {} has no debug information; build it with -g, or put its debug file under --symfs", path);
        for (const auto& image : images) {
            const auto is_same = [&](const decode::BinaryProfile* binary) {
                return image->build_id().empty() ? binary->code_hash == image->code_hash()
                                                 : binary->build_id == image->build_id();
            };
            if (has_source_lines(*image) && std::ranges::none_of(chosen, is_same))
                objects.push_back({.path = image->file(), .build_id = image->build_id(), .image = image});
        }
    }
    return objects;
}

}  // namespace cstrace::analysis
