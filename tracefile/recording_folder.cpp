#include "tracefile/recording_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/snapshot/reader.h"

namespace cstrace::tracefile {
namespace {

constexpr std::string_view recording_extension = ".data";
constexpr std::string_view profile_extension = ".profile.json";

std::string without_extension(const std::string& path) { return std::filesystem::path(path).replace_extension(); }

bool holds_file(const std::string& folder, const char* name) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(std::filesystem::path(folder) / name, ignored);
}

Descriptor open_folder(const std::string& folder) {
    return Descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

void wait_for_recorders(const std::string& folder) {
    constexpr int tries = 500, microseconds = 10'000;
    const Descriptor handle = open_folder(folder);
    for (int i = 0; i < tries && ::flock(handle.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++i) {
        ::usleep(microseconds);
    }
}

}  // namespace

bool asks_for_recording_folder(const std::string& output) {
    return output.ends_with('/') && !holds_file(output, "data");
}

void make_recording_folder(const std::string& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) fail("cannot make the folder {}: {}", folder, error.message());
}

std::string new_recording_in(const std::string& folder, const std::string& program) {
    constexpr size_t longest_name = 200;
    // Process IDs would not do, since containers that share the folder repeat them.
    std::random_device random;
    const std::string name = fmt::format("{}.{:08x}{:08x}{}", file_name(program).substr(0, longest_name), random(),
                                         random(), recording_extension);
    return std::filesystem::path(folder) / name;
}

std::string part_of_recording(const std::string& path, uint64_t part) {
    return fmt::format("{}.{:06}{}", without_extension(path), part, recording_extension);
}

std::string profile_of_recording(const std::string& path) {
    return without_extension(path) + std::string(profile_extension);
}

std::vector<std::string> parts_of_recording(const std::string& path) {
    const std::filesystem::path whole(path);
    std::vector<std::string> parts;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(whole.parent_path(), ignored)) {
        if (entry.path().extension() == recording_extension && entry.path().stem().stem() == whole.stem())
            parts.push_back(entry.path());
    }
    std::ranges::sort(parts);
    return parts;
}

Descriptor mark_folder_busy(const std::string& folder) {
    Descriptor handle = open_folder(folder);
    ::flock(handle.get(), LOCK_SH);
    return handle;
}

bool is_recording_folder(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_directory(path, ignored) && !holds_file(path, "data") && !is_snapshot(path);
}

std::vector<std::string> recordings_in(const std::string& folder) {
    wait_for_recorders(folder);
    std::vector<std::string> paths;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
        const std::string& path = entry.path().native();
        if (path.ends_with(recording_extension) || path.ends_with(profile_extension)) paths.push_back(path);
    }
    if (error) fail("cannot read the folder {}: {}", folder, error.message());
    if (paths.empty()) {
        fail(
            "{} is a directory with neither snapshot.ini nor data in it, and no recording named *{}; `cstrace record "
            "-o FOLDER/` writes those",
            folder, recording_extension);
    }
    std::ranges::sort(paths);
    return paths;
}

}  // namespace cstrace::tracefile
