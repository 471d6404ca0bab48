#include "tracefile/generated/jitdump.h"

#include <elf.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/utf8.h"

namespace cstrace::tracefile {
namespace {

struct JitdumpHeader {
    static constexpr uint32_t right_magic = 0x4a695444;  // "JiTD"
    static constexpr uint32_t v8_padding = 0xdeadbeef;
    static constexpr uint64_t arch_timestamp = 1;  // JITDUMP_FLAGS_ARCH_TIMESTAMP

    uint32_t magic;
    uint32_t version;
    uint32_t size;
    uint32_t machine;
    uint32_t padding;
    uint32_t pid;
    uint64_t time;
    uint64_t flags;
};

struct JitRecordHeader {
    enum Type : uint32_t { code_load, code_move, debug_info };

    uint32_t type;
    uint32_t size;  // with this header
    uint64_t time;
};

// The function's name and then its bytes follow.
struct JitCodeLoad {
    uint32_t pid;
    uint32_t tid;
    uint64_t vma;
    uint64_t address;
    uint64_t size;
    uint64_t index;
};

struct JitCodeMove {
    uint32_t pid;
    uint32_t tid;
    uint64_t vma;
    uint64_t old_address;
    uint64_t new_address;
    uint64_t size;
    uint64_t index;
};

// The name of the source file follows.
struct JitDebugEntry {
    uint64_t address;
    uint32_t line;
    uint32_t discriminator;
};

std::string_view take_c_string(ByteReader& in) {
    const size_t size = std::min(as_text(in.rest()).find('\0'), in.remaining());
    return as_text(in.take(size + 1).first(size));
}

bool is_file_name(std::string_view text) {
    const auto is_control = [](uint8_t byte) { return byte < ' '; };
    return !text.empty() && std::ranges::none_of(as_bytes(text), is_control) && valid_utf8(text) == text;
}

class JitdumpReader {
public:
    JitdumpReader(Bytes file, const std::string& name) : in_(file, name), name_(name), allowance_(64 * file.size()) {}

    Jitdump read() {
        read_header();
        while (in_.remaining() >= sizeof(JitRecordHeader)) {
            const auto header = ByteReader(in_).read<JitRecordHeader>();
            if (header.size < sizeof header) fail("{} is damaged: a record has a size of {}", name_, header.size);
            if (header.size > in_.remaining()) break;
            ByteReader body(in_.take(header.size).subspan(sizeof header), name_);
            if (header.type == JitRecordHeader::code_load) on_load(header.time, body);
            if (header.type == JitRecordHeader::code_move) on_move(header.time, body.read<JitCodeMove>());
            if (header.type == JitRecordHeader::debug_info) on_debug_info(body);
        }
        dump_.is_cut = in_.remaining() > 0;
        return std::move(dump_);
    }

private:
    void read_header() {
        const auto header = ByteReader(in_).read<JitdumpHeader>();
        if (header.magic != JitdumpHeader::right_magic) fail("{} is not a little-endian jitdump", name_);
        if (header.version > 2)
            fail("{} has version {}, and this cstrace reads up to version 2", name_, header.version);
        if (header.size < sizeof header) fail("{} is damaged: its header has a size of {}", name_, header.size);
        in_.skip(header.size);
        dump_.has_monotonic_times = (header.flags & JitdumpHeader::arch_timestamp) == 0;
        if (header.machine == EM_AARCH64) instruction_alignment_ = 4;
        // V8 adds the size of an ELF header to the address of each line, to suit the files that `perf inject` made.
        if (header.padding == JitdumpHeader::v8_padding) {
            line_offset_ = header.machine == EM_ARM ? sizeof(Elf32_Ehdr) : sizeof(Elf64_Ehdr);
        }
    }

    // A function's lines come before its code. Entries that run past the record's end are left to sound_lines().
    void on_debug_info(ByteReader& body) {
        constexpr std::string_view same_file = "\xff";
        std::vector<JitLine>& lines = lines_by_function_[body.read<uint64_t>()] = {};
        for (auto count = body.read<uint64_t>(); count > 0; --count) {
            const Bytes name = body.rest().subspan(std::min(body.remaining(), sizeof(JitDebugEntry)));
            if (std::ranges::find(name, 0) == name.end()) return lines.push_back({});
            const auto entry = body.read<JitDebugEntry>();
            std::string_view file = take_c_string(body);
            if (file == same_file && !lines.empty()) file = lines.back().file;
            lines.push_back({entry.address - line_offset_, entry.line, file});
        }
    }

    // The V8 of Node.js 18 writes freed memory in place of some file names. A zero byte in such a name makes nonsense
    // of the next entry or more, so the line before that is not known to hold up to the next sound one. For its
    // baseline compiler, it gives offsets in the bytecode, which show by not being those of instructions.
    std::vector<JitLine> sound_lines(const std::vector<JitLine>& entries, const JitFunction& function) const {
        std::vector<JitLine> lines;
        for (JitLine entry : entries) {
            if (entry.address - function.start > function.size) {
                if (!lines.empty()) lines.back().line = 0;
                continue;
            }
            if (entry.address % instruction_alignment_ != 0) return {};
            if (!is_file_name(entry.file)) entry.line = 0;
            lines.push_back(entry);
        }
        std::ranges::stable_sort(lines, {}, &JitLine::address);
        return lines;
    }

    void on_load(uint64_t time, ByteReader& body) {
        const auto record = body.read<JitCodeLoad>();
        JitFunction function{std::string(take_c_string(body)), record.address, record.size, body.take(record.size),
                             time};
        if (auto lines = lines_by_function_.extract(record.address))
            function.lines = sound_lines(lines.mapped(), function);
        add(record.index, std::move(function));
    }

    void on_move(uint64_t time, const JitCodeMove& record) {
        const auto known = by_index_.find(record.index);
        if (known == by_index_.end()) return;
        JitFunction moved = dump_.functions[known->second];
        // A move costs the file 64 bytes whatever the size of the function, so a small file could fill all memory.
        const uint64_t cost = moved.size + moved.name.size() + moved.lines.size() * sizeof(JitLine);
        if (cost > allowance_) fail("{} is refused: it moves more code than a file of its size may", name_);
        allowance_ -= cost;
        for (JitLine& line : moved.lines) line.address += record.new_address - moved.start;
        moved.start = record.new_address;
        moved.time = time;
        add(record.index, std::move(moved));
    }

    void add(uint64_t index, JitFunction function) {
        if (function.size > ~function.start)
            fail("{} is damaged: {} ends beyond the last address", name_, function.name);
        if (function.size == 0) return;
        by_index_[index] = dump_.functions.size();
        dump_.functions.push_back(std::move(function));
    }

    ByteReader in_;
    const std::string& name_;
    uint64_t allowance_;
    uint64_t line_offset_ = 0;
    uint64_t instruction_alignment_ = 1;
    Jitdump dump_;
    std::unordered_map<uint64_t, std::vector<JitLine>> lines_by_function_;
    std::unordered_map<uint64_t, size_t> by_index_;  // the latest entry of each function in dump_.functions
};

}  // namespace

Jitdump read_jitdump(Bytes file, const std::string& name) { return JitdumpReader(file, name).read(); }

}  // namespace cstrace::tracefile
