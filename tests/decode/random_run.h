// Seeded random programs are run by a tiny interpreter that counts what it does, and traced by several cores at once.
#pragma once

#include <map>
#include <random>

#include "bare_trace.h"
#include "decode/stream/deformatter.h"
#include "etm/formatter.h"
#include "speculating_unit.h"

namespace cstrace::decode {

struct Instruction {
    enum Kind { plain, conditional, jump, indirect, barrier, system_call } kind = plain;
    int target = 0;
};

struct Truth {
    std::map<uint64_t, uint64_t> executions;
    std::map<std::pair<uint64_t, uint64_t>, uint64_t> edges;

    bool operator==(const Truth&) const = default;
};

class RandomRun {
public:
    static constexpr size_t cores = 3;

    RandomRun(unsigned seed, size_t bytes) : random_(seed), bare(make_code(), cores) {
        etm::Formatter formatter;
        while (frames.size() < bytes) {
            const size_t index = below(cores);
            for (size_t steps = below(200); steps > 0; --steps) step(cores_[index], index);
            drain(formatter, index);
        }
        for (size_t index = 0; index < cores; ++index) {
            interrupt(cores_[index]);
            drain(formatter, index);
        }
        formatter.flush(frames);
        bare.set_bytes(frames);
        for (size_t i = 0; i < program_.size(); ++i) {
            if (executions_[i] != 0) truth.executions[address_of(i)] = executions_[i];
        }
    }

    size_t below(size_t limit) { return random_() % limit; }

private:
    struct Core {
        etm::Encoder<> encoder;
        size_t next = 0;
        size_t since_sync = etm::sync_period;
        bool tracing = false;
    };

    static uint64_t address_of(size_t index) { return BareTrace::base + 4 * index; }

    std::vector<uint32_t> make_code() {
        program_.resize(50 + below(3000));
        executions_.resize(program_.size());
        std::vector<uint32_t> code;
        for (Instruction& instruction : program_) {
            const size_t choice = code.size() + 1 == program_.size() ? 0 : below(16);
            instruction.target = static_cast<int>(below(program_.size()));
            const int offset = instruction.target - static_cast<int>(code.size());
            const std::array<std::pair<Instruction::Kind, uint32_t>, 10> choices{
                {{Instruction::indirect, op::ret},
                 {Instruction::indirect, op::blr},
                 {Instruction::indirect, op::retaa},
                 {Instruction::conditional, op::b_ne(offset)},
                 {Instruction::conditional, op::tbz(offset)},
                 {Instruction::conditional, op::b_ne(offset)},
                 {Instruction::jump, op::bl(offset)},
                 {Instruction::barrier, op::isb},
                 {Instruction::system_call, below(8) == 0 ? op::svc : op::nop},
                 {Instruction::plain, op::nop}}};
            const auto [kind, word] = choices[std::min(choice, choices.size() - 1)];
            instruction.kind = word == op::nop ? Instruction::plain : kind;
            code.push_back(word);
        }
        return code;
    }

    static void interrupt(Core& core) {
        if (std::exchange(core.tracing, false)) core.encoder.exception(etm::Exception::irq, address_of(core.next));
    }

    void start(Core& core, size_t index, bool at_block_start) {
        const bool sync = core.since_sync >= etm::sync_period && (at_block_start || !core.tracing);
        if (sync) {
            core.encoder.async();
            core.encoder.trace_info();
            core.since_sync = 0;
        }
        if (!core.tracing) core.encoder.trace_on();
        if (sync || !core.tracing) core.encoder.address_with_context(address_of(core.next), {0, 100 + index});
        core.tracing = true;
    }

    void step(Core& core, size_t index) {
        start(core, index, false);
        const size_t at = core.next++;
        const Instruction& instruction = program_[at];
        ++executions_[at];
        if (instruction.kind == Instruction::system_call) {
            core.encoder.exception(etm::Exception::call, address_of(core.next));
            core.tracing = false;
        } else if (instruction.kind != Instruction::plain) {
            const bool is_taken = instruction.kind != Instruction::conditional || below(3) != 0;
            core.encoder.atom(is_taken);
            if (is_taken && instruction.kind != Instruction::barrier) {
                core.next = instruction.kind == Instruction::indirect ? below(program_.size()) : instruction.target;
                ++truth.edges[{address_of(at), address_of(core.next)}];
            }
            if (instruction.kind == Instruction::indirect) core.encoder.address(address_of(core.next));
            if (below(40) == 0) core.encoder.timestamp(++time_);
            start(core, index, true);
        }
        if (below(300) == 0) {
            interrupt(core);
            core.next = below(program_.size());  // a signal, which also breaks endless loops
        }
    }

    void drain(etm::Formatter& formatter, size_t index) {
        Core& core = cores_[index];
        formatter.write(0x10 + index, core.encoder.bytes(), frames);
        core.since_sync += core.encoder.bytes().size();
        core.encoder.clear();
    }

    std::mt19937 random_;
    std::vector<Instruction> program_;
    std::vector<uint64_t> executions_;
    std::array<Core, cores> cores_;
    uint64_t time_ = 0;

public:
    BareTrace bare;
    std::vector<uint8_t> frames;
    Truth truth;
};

inline Stream stream_of(const RandomRun& run, const tracefile::Source& source) {
    Deformatter deformatter(false);
    deformatter.feed(run.frames);
    return deformatter.stream(source.trace_id);
}

// Makes each source of `run` speculate, and interleaves them again.
inline void speculate(RandomRun& run, unsigned seed) {
    std::vector<std::vector<uint8_t>> streams;
    for (tracefile::Source& source : run.bare.trace.sources) {
        Stream plain = stream_of(run, source);
        plain.reserve(read_ahead);
        streams.push_back(SpeculatingUnit(seed).rewrite(source, plain.bytes()));
        source.registers.idr8 = SpeculatingUnit::max_depth;
    }
    run.frames.clear();
    etm::Formatter formatter;
    constexpr size_t part = 700;
    for (size_t at = 0; std::ranges::any_of(streams, [at](const auto& each) { return at < each.size(); }); at += part) {
        for (size_t i = 0; i < streams.size(); ++i) {
            const Bytes rest = Bytes(streams[i]).subspan(std::min(at, streams[i].size()));
            formatter.write(0x10 + i, rest.first(std::min(part, rest.size())), run.frames);
        }
    }
    formatter.flush(run.frames);
    run.bare.set_bytes(run.frames);
}

}  // namespace cstrace::decode
