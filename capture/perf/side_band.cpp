#include "capture/perf/side_band.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <filesystem>
#include <tuple>

#include "base/text.h"
#include "capture/jit/runtime_files.h"
#include "capture/process/procfs.h"
#include "disasm/file_facts.h"

namespace cstrace::capture {
namespace {

std::vector<tracefile::Mapping> executable_mappings(pid_t pid, pid_t tid) {
    std::vector<tracefile::Mapping> mappings;
    for (const MemoryRegion& region : read_maps(tid)) {
        if (!region.executable) continue;
        mappings.push_back({.pid = pid,
                            .tid = pid,
                            .start = region.start,
                            .size = region.end - region.start,
                            .file_offset = region.file_offset,
                            .path = region.path.empty() ? "//anon" : region.path});
    }
    return mappings;
}

// `build_ids` remembers files by path within one root, since most processes map the same few.
void describe_one_process(pid_t pid, tracefile::PerfWriter& writer, std::map<std::string, std::string>& build_ids) {
    std::vector<tracefile::Mapping> mappings;
    pid_t live = pid;  // a leader that has exited shows no mappings
    for (const pid_t tid : list_threads(pid)) {
        const std::string comm = thread_name(tid);
        if (tid != pid) writer.write(tracefile::Fork{pid, tid, pid, pid});
        if (!comm.empty()) writer.write(tracefile::ThreadSeen{pid, tid, comm});
        if (mappings.empty()) mappings = executable_mappings(pid, live = tid);
    }
    std::error_code ignored;
    const std::string mounts = std::filesystem::read_symlink(fmt::format("/proc/{}/ns/mnt", live), ignored);
    for (tracefile::Mapping& mapping : mappings) {
        if (mapping.path.ends_with(" (deleted)")) {
            mapping.build_id = disasm::build_id_of_file(
                fmt::format("/proc/{}/map_files/{:x}-{:x}", live, mapping.start, mapping.start + mapping.size));
        } else if (mapping.path.starts_with('/')) {
            const auto [known, is_new] = build_ids.try_emplace(mounts + mapping.path);
            if (is_new) known->second = disasm::build_id_of_file(fmt::format("/proc/{}/root{}", live, mapping.path));
            mapping.build_id = known->second;
        }
        writer.write(mapping);
    }
}

// Only then is the inode compared with those of the mappings, since an overlay file system may give the two different
// numbers for one file.
std::optional<tracefile::Inode> inode_if_changed(const std::string& path, const timespec& since) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    if (std::tie(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) < std::tie(since.tv_sec, since.tv_nsec))
        return std::nullopt;
    long generation = 0;  // stays 0 on file systems that have none; the others write 32 bits of it
    ::ioctl(Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)).get(), FS_IOC_GETVERSION, &generation);
    return tracefile::Inode{0, status.st_ino, static_cast<uint32_t>(generation)};
}

}  // namespace

tracefile::SampleId sample_id_of(Bytes body) {
    const uint8_t* trailer = body.last(32).data();
    return {load<int32_t>(trailer), load<int32_t>(trailer + 4), load<uint64_t>(trailer + 8),
            load<int32_t>(trailer + 16)};
}

EventSpec side_band_event(const topology::CpuSet& cpus, bool switches) {
    EventSpec spec{.name = "dummy:u", .cpus = cpus};
    perf_event_attr& attr = spec.attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.sample_period = 1;
    attr.sample_type = common_sample_type;
    attr.sample_id_all = attr.exclude_kernel = attr.exclude_hv = 1;
    attr.mmap = attr.mmap2 = attr.build_id = attr.comm = attr.comm_exec = attr.task = 1;
    attr.context_switch = switches;
    return spec;
}

std::vector<tracefile::PerfEvent> describe_events(const EventSet& events) {
    std::vector<tracefile::PerfEvent> described;
    for (size_t i = 0; i < events.specs().size(); ++i) {
        described.push_back({events.specs()[i].name, events.specs()[i].attr, events.ids(i)});
    }
    return described;
}

void describe_process(pid_t pid, tracefile::PerfWriter& writer) {
    std::map<std::string, std::string> build_ids;
    describe_one_process(pid, writer, build_ids);
}

void describe_all_processes(tracefile::PerfWriter& writer) {
    std::map<std::string, std::string> build_ids;
    for (const pid_t pid : list_processes()) describe_one_process(pid, writer, build_ids);
}

std::map<std::string, Bytes> own_vdso() {
    const uint64_t start = ::getauxval(AT_SYSINFO_EHDR);
    for (const MemoryRegion& region : read_maps(this_process)) {
        if (region.start == start)
            return {{"[vdso]", Bytes(reinterpret_cast<const uint8_t*>(start), region.end - start)}};
    }
    return {};
}

void BuildIds::add_from(Bytes records) {
    for_each_record(records, [this](const perf_event_header& header, Bytes body) {
        if (header.type != PERF_RECORD_MMAP2) return;
        const std::string path(reinterpret_cast<const char*>(&body[64]));
        if (!path.starts_with('/') || path.starts_with("//")) return;
        std::string& id = by_path_[path];
        if ((header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) id = to_hex(body.subspan(36, body[32]));
    });
}

std::vector<tracefile::BuildId> BuildIds::list() const {
    std::vector<tracefile::BuildId> list;
    list.reserve(by_path_.size());
    for (const auto& [path, from_kernel] : by_path_) {
        list.push_back({path, from_kernel.empty() ? disasm::build_id_of_file(path) : from_kernel});
    }
    return list;
}

void finish_with_code_hashes(tracefile::PerfWriter& writer, tracefile::RecordingEnd end) {
    std::set<std::string> paths = writer.unidentified_files();
    for (const tracefile::BuildId& file : end.build_ids) {
        if (file.id.empty()) paths.insert(file.path);
    }
    for (const std::string& path : paths) {
        const std::string hash = path.starts_with('/') ? disasm::code_hash_of_file(path) : "";
        if (!hash.empty()) end.code_hashes[path] = hash;
    }
    for (const tracefile::BuildId& file : end.build_ids) paths.insert(file.path);
    for (const std::string& path : paths) {
        if (const auto inode = inode_if_changed(path, writer.start_time())) end.changed_files[path] = *inode;
    }
    save_runtime_files(writer);
    writer.finish(end);
}

}  // namespace cstrace::capture
