// Makes traces that the emulator cannot record, from one that it has. The instructions in them stay known.
//
//     bench_rewrite repeat COUNT IN OUT    the same fragments COUNT times over
//     bench_rewrite spread CPUS IN OUT     the threads take turns on CPUS cores that share a sink, with timestamps
//     bench_rewrite speculate DEPTH IN OUT as a trace unit with that greatest speculation depth would send it
#include <algorithm>
#include <cstdio>
#include <deque>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "capture/emulator/file.h"
#include "decode/stream/packets.h"
#include "etm/encoder.h"
#include "etm/formatter.h"
#include "tracefile/open_trace.h"

namespace cstrace::bench {
namespace {

namespace etm = etm;
using Buffer = std::vector<uint8_t>;

// A file with all of the input's side-band first, which suits programs that never replace a mapping.
class OutputFile {
public:
    OutputFile(const std::string& path, const tracefile::Trace& input, int cpus, bool timestamps,
               uint32_t max_depth = 0)
        : writer_(path, describe(cpus, timestamps, max_depth)) {
        writer_.write_clock({});
        for (const tracefile::SideBand& record : input.side_band) {
            if (const auto* mapping = std::get_if<tracefile::Mapping>(&record)) writer_.write(*mapping, {.time = 1});
            if (const auto* thread = std::get_if<tracefile::ThreadSeen>(&record)) writer_.write(*thread, {.time = 1});
            if (const auto* fork = std::get_if<tracefile::Fork>(&record)) writer_.write(*fork, {.time = 1});
        }
    }

    void write(Bytes frames, int32_t pid, int32_t tid, uint64_t start_time, uint64_t end_time) {
        writer_.write_itrace_start({pid, tid, start_time});
        writer_.write_aux(writer_.trace_bytes(), frames.size(), 0, {pid, tid, end_time});
        writer_.write_trace({.cpu = 0, .offset = writer_.trace_bytes()}, frames);
        writer_.finish_round();
    }
    void finish() { writer_.finish(); }

private:
    static tracefile::RecordingStart describe(int cpus, bool timestamps, uint32_t max_depth) {
        tracefile::RecordingStart start = capture::describe_emulation(timestamps);
        start.binding = tracefile::EventBinding::cpus;
        start.units.front().registers.idr8 = max_depth;
        start.units.resize(cpus, start.units.front());
        for (int cpu = 0; cpu < cpus; ++cpu) {
            start.units[cpu].cpu = cpu;
            start.units[cpu].trace_id += 2 * cpu;
        }
        return start;
    }

    tracefile::PerfWriter writer_;
};

int32_t pid_of(const tracefile::Trace& trace) { return std::get<tracefile::ThreadSeen>(trace.side_band.at(0)).pid; }

void repeat(const tracefile::Trace& input, uint64_t count, const std::string& path) {
    OutputFile output(path, input, 1, false);
    uint64_t time = 1;
    for (uint64_t i = 0; i < count; ++i) {
        for (const tracefile::Fragment& fragment : input.fragments) {
            ++time;
            output.write(fragment.data, pid_of(input), pid_of(input), time, time);
        }
    }
    output.finish();
}

// The emulator's frames hold one source, and then padding.
Buffer remove_framing(Bytes frames) {
    Buffer bytes;
    for (size_t at = 0; at < frames.size(); ++at) {
        const size_t place = at % etm::frame_size;
        const uint8_t byte = frames[at];
        const int flag = frames[at - place + 15] >> place / 2 & 1;
        if (place == 15) continue;
        if (place % 2 == 1 || (byte & 1) == 0) {
            bytes.push_back(place % 2 == 1 ? byte : byte | flag);
        } else if (byte >> 1 == 0) {
            if (flag != 0) bytes.push_back(frames[at + 1]);
            break;
        }
    }
    return bytes;
}

// Of the packets that the emulator writes without --timestamps.
size_t packet_size(const uint8_t* packet) {
    switch (packet[0]) {
    case 0x00: return 15;  // A-sync and trace info
    case 0x06: return 2 + packet_size(packet + 2);
    case 0x85: return 14;
    case 0x95: return (packet[1] & 0x80) != 0 ? 3 : 2;
    case 0x9a: return 5;
    case 0x9d: return 9;
    default: return 1;
    }
}

// A thread's packets from one synchronisation point to the next.
struct Period {
    bool restarts = false;  // it has a trace-on packet, so the thread was not running just before
    uint64_t address = 0;
    Buffer packets;  // after the first address and context
};

std::map<uint32_t, std::deque<Period>> periods_by_thread(const tracefile::Trace& trace) {
    std::map<uint32_t, std::deque<Period>> threads;
    for (const tracefile::Fragment& fragment : trace.fragments) {
        const Buffer bytes = remove_framing(fragment.data);
        Period* period = nullptr;
        for (const uint8_t* at = bytes.data(); at < bytes.data() + bytes.size(); at += packet_size(at)) {
            if (*at != 0 && period != nullptr) {
                period->packets.insert(period->packets.end(), at, at + packet_size(at));
                continue;
            }
            const bool restarts = at[15] == 0x04;
            at += restarts ? 16 : 15;
            const uint64_t address = (load<uint64_t>(at + 1) & ~uint64_t{0xffff}) | at[1] << 2 | at[2] << 9;
            period = &threads[load<uint32_t>(at + 10)].emplace_back(Period{restarts, address});
        }
    }
    return threads;
}

// One turn of a thread on a core, ended by an interrupt. Time passes by one tick a byte.
Buffer take_turn(uint32_t tid, std::deque<Period>& periods, size_t count, uint64_t start_time) {
    constexpr size_t timestamp_period = 512;
    Buffer stream;
    etm::Encoder encoder;
    size_t stamped = 0;
    const auto sample_id = [&] {
        encoder.timestamp(start_time + stream.size());
        stream.insert(stream.end(), encoder.bytes().begin(), encoder.bytes().end());
        encoder.clear();
        stamped = stream.size();
    };
    for (size_t i = 0; i < count && !periods.empty(); ++i, periods.pop_front()) {
        const Period& period = periods.front();
        encoder.async();
        encoder.trace_info();
        if (i == 0 || period.restarts) encoder.trace_on();
        encoder.address_with_context(period.address, {.context_id = tid});
        sample_id();
        const Buffer& packets = period.packets;
        for (const uint8_t* at = packets.data(); at < packets.data() + packets.size(); at += packet_size(at)) {
            if (*at >= 0xc0 && stream.size() - stamped >= timestamp_period) sample_id();
            stream.insert(stream.end(), at, at + packet_size(at));
        }
    }
    if (!periods.empty() && !periods.front().restarts) {
        etm::Encoder interrupt;  // with no history, so that its address is whole
        interrupt.exception(etm::Exception::irq, periods.front().address);
        stream.insert(stream.end(), interrupt.bytes().begin(), interrupt.bytes().end());
    }
    sample_id();
    return stream;
}

void spread(const tracefile::Trace& input, int cpus, const std::string& path) {
    constexpr size_t periods_a_turn = 8, fragment_size = 1 << 20;
    std::map<uint32_t, std::deque<Period>> threads = periods_by_thread(input);
    std::deque<uint32_t> runnable;
    for (const auto& [tid, periods] : threads) runnable.push_back(tid);

    OutputFile output(path, input, cpus, true);
    etm::Formatter formatter;
    std::minstd_rand random;
    Buffer frames;
    for (uint64_t time = 1'000'000'000, fragment_time = time; !runnable.empty();) {
        std::vector<Buffer> streams;
        for (size_t left = std::min<size_t>(cpus, runnable.size()); left > 0; --left, runnable.pop_front()) {
            const uint32_t tid = runnable.front();
            streams.push_back(take_turn(tid, threads[tid], periods_a_turn, time));
            if (!threads[tid].empty()) runnable.push_back(tid);
        }
        // A funnel lets each source send a burst in turn.
        const size_t longest = std::ranges::max(streams, {}, &Buffer::size).size();
        for (size_t at = 0, burst = 0; at < longest; at += burst) {
            burst = 16 + random() % 112;
            for (size_t cpu = 0; cpu < streams.size(); ++cpu) {
                const Bytes rest = Bytes(streams[cpu]).subspan(std::min(at, streams[cpu].size()));
                formatter.write(capture::emulated_trace_id + 2 * cpu, rest.first(std::min(burst, rest.size())), frames);
            }
        }
        time += longest;
        if (frames.size() < fragment_size && !runnable.empty()) continue;
        formatter.flush(frames);
        output.write(frames, pid_of(input), pid_of(input), std::exchange(fragment_time, time), time);
        frames.clear();
    }
    output.finish();
}

// Commits half of its greatest depth at a time. One direct branch in 32 is mispredicted, and up to seven wrong atoms
// follow it.
class Speculator {
public:
    explicit Speculator(uint32_t max_depth) : max_depth_(max_depth) {}

    Buffer rewrite(const Buffer& plain) {
        for (const uint8_t* at = plain.data(); at < plain.data() + plain.size(); at += packet_size(at)) {
            if (decode::is_atom_header(*at)) {
                put_atoms(decode::atoms_of(*at));
                continue;
            }
            if (*at == etm::header::extension) commit();  // so that the trace info's depth of 0 is right
            put({at, packet_size(at)});
            if (*at == etm::header::exception) add_p0();
        }
        commit();
        return std::exchange(bytes_, {});
    }

private:
    void add_p0() { depth_ = std::min(depth_ + 1, max_depth_); }

    void put(Bytes packet) {
        encoder_.flush_atoms();
        bytes_.insert(bytes_.end(), encoder_.bytes().begin(), encoder_.bytes().end());
        bytes_.insert(bytes_.end(), packet.begin(), packet.end());
        encoder_.clear();
    }

    void commit() {
        if (depth_ != 0) put(std::array{etm::header::commit, static_cast<uint8_t>(std::exchange(depth_, 0))});
    }

    void put_atoms(decode::Atoms atoms) {
        if (depth_ >= max_depth_ / 2) commit();
        for (; atoms.count != 0; --atoms.count, atoms.bits >>= 1) {
            // Only a packet's last atom can be that of an indirect branch.
            const bool mispredicts = atoms.count > 1 && random_() % 32 == 0;
            encoder_.atom(((atoms.bits & 1) != 0) != mispredicts);
            add_p0();
            if (!mispredicts) continue;
            const auto wrong = static_cast<uint8_t>(std::min<uint32_t>(random_() % 8, max_depth_ - depth_));
            for (uint8_t i = 0; i < wrong; ++i) encoder_.atom(random_() % 2 == 0);
            if (wrong == 0) {
                put(std::array{etm::header::mispredict});
            } else {
                put(std::array<uint8_t, 2>{etm::header::cancel_1 | 1, wrong});
            }
        }
    }

    uint32_t max_depth_;
    uint32_t depth_ = 0;
    std::minstd_rand random_;
    etm::Encoder<> encoder_;  // for atoms only
    Buffer bytes_;
};

void speculate(const tracefile::Trace& input, uint32_t max_depth, const std::string& path) {
    OutputFile output(path, input, 1, false, max_depth);
    Speculator speculator(max_depth);
    uint64_t time = 1;
    for (const tracefile::Fragment& fragment : input.fragments) {
        etm::Formatter formatter;
        Buffer frames;
        formatter.write(capture::emulated_trace_id, speculator.rewrite(remove_framing(fragment.data)), frames);
        formatter.flush(frames);
        ++time;
        output.write(frames, pid_of(input), pid_of(input), time, time);
    }
    output.finish();
}

void run(const std::vector<std::string>& words) {
    const uint64_t number = words.size() == 4 ? parse_number(words[1]).value_or(0) : 0;
    if (number == 0 || (words[0] != "repeat" && words[0] != "spread" && (words[0] != "speculate" || number > 127))) {
        fail("usage: bench_rewrite {{repeat COUNT | spread CPUS | speculate DEPTH}} IN OUT, with a depth below 128");
    }
    const tracefile::Trace input = tracefile::open_trace(words[2]);
    if (!input.origin.emulated || (input.sources.at(0).registers.config & etm::config::timestamps) != 0) {
        fail("{} must come from `record --emulate`, without --timestamps", words[2]);
    }
    if (words[0] == "repeat") return repeat(input, number, words[3]);
    if (words[0] == "speculate") return speculate(input, static_cast<uint32_t>(number), words[3]);
    spread(input, static_cast<int>(number), words[3]);
}

}  // namespace
}  // namespace cstrace::bench

int main(int argc, char** argv) {
    try {
        cstrace::bench::run({argv + 1, argv + argc});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "bench_rewrite: %s\n", error.what());
        return 2;
    }
}
