#include <archive.h>
#include <archive_entry.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/archive/archive.h"
#include "tracefile/snapshot/reader.h"
#include "tracefile/zstd_streams.h"

namespace cstrace::tracefile {
namespace {

class TarWriter {
public:
    explicit TarWriter(Output& out) : packer_(out), tar_(archive_write_new(), archive_write_free) {
        // Unlike pax, this format takes names as bytes, whatever the locale.
        check(archive_write_set_format_gnutar(tar_.get()));
        check(archive_write_open(tar_.get(), this, nullptr, on_block, nullptr));
    }

    void add_file(const std::string& name, const std::string& path) {
        const MappedFile file(path);
        add(name, file.bytes(), &file);
    }

    void add(const std::string& name, Bytes bytes, const MappedFile* mapped = nullptr) {
        constexpr size_t step = 8 << 20;
        const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
        archive_entry_set_pathname(entry.get(), name.c_str());
        archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
        archive_entry_set_size(entry.get(), std::ssize(bytes));
        check(archive_write_header(tar_.get(), entry.get()));
        while (!bytes.empty()) {
            const Bytes part = bytes.first(std::min(step, bytes.size()));
            check(archive_write_data(tar_.get(), part.data(), part.size()));
            if (mapped != nullptr) mapped->release(part);
            bytes = bytes.subspan(part.size());
        }
    }

    void finish() {
        check(archive_write_close(tar_.get()));
        packer_.finish();
    }

private:
    // No exception may pass through libarchive.
    static la_ssize_t on_block(archive* tar, void* self, const void* data, size_t size) {
        try {
            static_cast<TarWriter*>(self)->packer_.write({static_cast<const uint8_t*>(data), size});
            return static_cast<la_ssize_t>(size);
        } catch (const Error& error) {
            archive_set_error(tar, EIO, "%s", error.what());
            return ARCHIVE_FATAL;
        }
    }

    void check(la_ssize_t result) const {
        const char* reason = result < 0 ? archive_error_string(tar_.get()) : nullptr;
        if (result < 0) throw Error(reason != nullptr ? reason : "cannot write the archive");
    }

    Packer packer_;
    std::unique_ptr<archive, int (*)(archive*)> tar_;
};

std::string in_folder(std::string_view folder, std::string_view name) { return fmt::format("{}/{}", folder, name); }

void pack_perf_data(const Trace& trace, TarWriter& tar) {
    const MappedFile& data = *trace.files.front();
    tar.add(in_folder(archive_layout::trace_folder, "data"), data.bytes(), &data);
    if (trace.kcore_directory.empty()) return;
    for (const std::string name : {"kcore", "kallsyms", "modules"}) {
        const std::string path = in_folder(trace.kcore_directory, name);
        if (std::filesystem::exists(path))
            tar.add_file(in_folder(archive_layout::trace_folder, "kcore_dir/" + name), path);
    }
}

// A dump from outside the snapshot goes into code/ under its file name, where the reader then looks for it.
void pack_snapshot(const Trace& trace, TarWriter& tar) {
    const auto name_within = [&trace](const std::string& path) {
        const std::string name = std::filesystem::path(path).lexically_normal().lexically_relative(
            std::filesystem::path(trace.path).lexically_normal());
        return is_confined_name(name) ? in_folder(archive_layout::trace_folder, name) : "";
    };
    std::map<std::string, std::string> members;
    for (const std::string& path : snapshot_files(trace.path)) {
        const std::string name = name_within(path);
        if (name.empty()) fail("cannot archive {}: {} lies outside it; move that file in", trace.path, path);
        members[name] = path;
    }
    for (const std::vector<Dump>& memory : trace.memories) {
        for (const Dump& dump : memory) {
            std::error_code ignored;
            if (!std::filesystem::is_regular_file(dump.path, ignored)) continue;
            std::string name = name_within(dump.path);
            if (name.empty()) name = in_folder(archive_layout::code_folder, file_name(dump.path));
            const std::string& other = members.try_emplace(name, dump.path).first->second;
            if (!std::filesystem::equivalent(other, dump.path, ignored)) {
                fail("cannot archive {}: {} and {} lie outside it and have one name; move them in", trace.path, other,
                     dump.path);
            }
        }
    }
    for (const auto& [name, path] : members) tar.add_file(name, path);
}

}  // namespace

void write_archive(const Trace& trace, const ArchivedCode& code, Output& out) {
    TarWriter tar(out);
    tar.add(std::string(archive_layout::marker), as_bytes(fmt::format("{}\n", archive_layout::version)));
    if (trace.origin.container == "snapshot") {
        if (!is_snapshot(trace.path)) fail("cannot archive {}: unpack the snapshot first", trace.path);
        pack_snapshot(trace, tar);
    } else if (trace.memories.empty() && !trace.files.empty()) {
        pack_perf_data(trace, tar);
    } else {
        fail("cannot archive {}: {}", trace.path,
             trace.origin.container == "archive" ? "it is one already"
                                                 : "a bare dump does not describe itself; make a snapshot of it first");
    }
    for (const auto& [name, content] : code) {
        if (const auto* path = std::get_if<std::string>(&content)) {
            tar.add_file(in_folder(archive_layout::code_folder, name), *path);
        } else {
            tar.add(in_folder(archive_layout::code_folder, name), std::get<Bytes>(content));
        }
    }
    tar.finish();
}

}  // namespace cstrace::tracefile
