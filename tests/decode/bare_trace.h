// A trace of bare code at a fixed address, and its path as text that a test can spell out.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/output.h"
#include "decode/decoder.h"
#include "etm/encoder.h"

namespace cstrace::decode {

// Offsets are in instructions.
namespace op {
constexpr uint32_t nop = 0xd503201f, ret = 0xd65f03c0, retaa = 0xd65f0bff, br = 0xd61f0000, blr = 0xd63f0000,
                   svc = 0xd4000001, isb = 0xd5033fdf;
constexpr uint32_t b(int offset) { return 0x14000000 | (offset & 0x3ffffff); }
constexpr uint32_t bl(int offset) { return 0x94000000 | (offset & 0x3ffffff); }
constexpr uint32_t b_ne(int offset) { return 0x54000001 | (offset & 0x7ffff) << 5; }
constexpr uint32_t tbz(int offset) { return 0x36000000 | (offset & 0x3fff) << 5; }
}  // namespace op

class PathText final : public PathListener {
public:
    void on_run(const Block& block, bool taken) override {
        const char* outcome = !block.last.is_branch() ? "" : taken ? "E" : "N";
        add(fmt::format("{:x}-{:x}{}", block.start.address, block.end(), outcome));
    }
    void on_target(const Block& /*from*/, const Location& to) override { add(fmt::format(">{:x}", to.address)); }
    void on_exception(const Exception& exception) override { add(fmt::format("({})", exception.name)); }
    void on_cycles(uint32_t elapsed, const Block* last_run) override {
        add(fmt::format("+{}{}", elapsed, last_run != nullptr ? "" : "?"));
    }
    void on_timestamp(uint64_t ticks) override { add(fmt::format("@{}", ticks)); }
    void on_gap(const Gap& gap) override { add(fmt::format("[{}]", tracefile::name_of(gap.cause))); }

    std::string text;

private:
    void add(const std::string& word) { text += (text.empty() ? "" : " ") + word; }
};

class BareTrace {
public:
    static constexpr uint64_t base = 0x1000;

    explicit BareTrace(const std::vector<uint32_t>& code, size_t source_count = 1) {
        static int files_made = 0;
        path_ = fmt::format("{}cstrace-code-{}-{}", testing::TempDir(), ::getpid(), ++files_made);
        Output file(path_);
        file.write({reinterpret_cast<const char*>(code.data()), code.size() * 4});
        file.commit();
        trace.memories = {{{.path = path_, .address = base}}};
        trace.routes = {{source_count == 1 ? tracefile::Framing::none : tracefile::Framing::memory}};
        for (size_t i = 0; i < source_count; ++i) {
            trace.sources.push_back({.sink = "sink",
                                     .trace_id = static_cast<uint8_t>(0x10 + i),
                                     .registers = {etm::config::context_id, etm::trcidr0, etm::trcidr1, etm::trcidr2},
                                     .memory = 0});
            trace.routes[0].sources.push_back(i);
        }
    }
    BareTrace(const BareTrace&) = delete;
    BareTrace& operator=(const BareTrace&) = delete;
    ~BareTrace() { ::unlink(path_.c_str()); }

    void set_bytes(Bytes bytes) {
        bytes_.assign(bytes.begin(), bytes.end());
        trace.fragments = {{.data = bytes_}};
    }

    Decoder decoder(Engine engine, unsigned jobs = 1) const { return {trace, {}, {engine, jobs}}; }
    std::string path(Engine engine) const {
        PathText listener;
        decoder(engine).walk(listener);
        return listener.text;
    }

    tracefile::Trace trace;

private:
    std::string path_;
    std::vector<uint8_t> bytes_;
};

}  // namespace cstrace::decode
