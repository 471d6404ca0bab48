#include "capture/emulator/generated_code.h"

#include <algorithm>
#include <span>

namespace cstrace::capture {

void GeneratedCodeStore::add_version(int32_t pid, int32_t tid, const qemu::Message& message) {
    const uint64_t size = std::min(message.size, qemu::guest_page_size);
    const uint64_t number = writer_.write_generated_mapping(pid, tid, message.start, size, {.time = message.time});
    versions_[pid][message.mapping_id] = {number, size};
}

void GeneratedCodeStore::add_bytes(int32_t pid, const qemu::CodeLog& log) {
    const auto process = versions_.find(pid);
    if (process == versions_.end()) return;
    auto rest = std::span(log.words).first(std::min<size_t>(log.size, log.words.size()));
    while (rest.size() >= qemu::CodeLog::header_size) {
        const auto version = process->second.find(rest[0]);
        const size_t first = rest[1] / 4, count = rest[2];
        rest = rest.subspan(qemu::CodeLog::header_size);
        if (count > rest.size()) return;
        if (version != process->second.end() && 4 * (first + count) <= version->second.size) {
            std::vector<uint32_t>& words = version->second.words;
            words.resize(std::max(words.size(), first + count));
            std::ranges::copy(rest.first(count), words.data() + first);
        }
        rest = rest.subspan(count);
    }
}

void GeneratedCodeStore::write(const std::map<uint32_t, Version>& versions) const {
    for (const auto& [id, version] : versions) {
        const Bytes bytes(reinterpret_cast<const uint8_t*>(version.words.data()), 4 * version.words.size());
        writer_.write_generated_bytes(version.number, bytes);
    }
}

void GeneratedCodeStore::finish_process(int32_t pid) {
    if (const auto process = versions_.extract(pid)) write(process.mapped());
}

void GeneratedCodeStore::write_all() const {
    for (const auto& [pid, versions] : versions_) write(versions);
}

}  // namespace cstrace::capture
