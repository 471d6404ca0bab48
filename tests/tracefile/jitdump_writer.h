// Writes a jitdump as its specification lays it out.
#pragma once

#include <elf.h>

#include <string>
#include <vector>

#include "base/byte_writer.h"

namespace cstrace::tracefile {

inline Bytes bytes_of(const std::vector<uint32_t>& words) {
    return {reinterpret_cast<const uint8_t*>(words.data()), 4 * words.size()};
}

class JitdumpWriter {
public:
    struct Line {
        uint64_t address;
        uint32_t line;
        std::string file;
    };

    explicit JitdumpWriter(uint32_t padding = 0) {
        file_.put(0x4a695444U, 1U, 40U, uint32_t{EM_AARCH64}, padding, 100U, uint64_t{0}, uint64_t{0});
    }

    // Functions are numbered from 1.
    JitdumpWriter& load(uint64_t time, const std::string& name, uint64_t address, const std::vector<uint32_t>& code) {
        return record(0, time,
                      ByteWriter()
                          .put(100U, 100U, address, address, uint64_t{4 * code.size()}, ++functions_)
                          .c_string(name)
                          .append(bytes_of(code)));
    }
    JitdumpWriter& move(uint64_t time, uint64_t function, uint64_t from, uint64_t to, uint64_t size) {
        return record(1, time, ByteWriter().put(100U, 100U, to, from, to, size, function));
    }
    JitdumpWriter& lines(uint64_t function_address, const std::vector<Line>& lines) {
        ByteWriter body;
        body.put(function_address, uint64_t{lines.size()});
        for (const Line& line : lines) body.put(line.address, line.line, 0U).c_string(line.file);
        return record(2, 0, body.align());
    }
    JitdumpWriter& record(uint32_t type, uint64_t time, const ByteWriter& body) {
        file_.put(type, static_cast<uint32_t>(16 + body.size()), time).append(body.bytes());
        return *this;
    }

    Bytes bytes() const { return file_.bytes(); }

private:
    ByteWriter file_;
    uint64_t functions_ = 0;
};

}  // namespace cstrace::tracefile
