#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "decode/byte_account.h"
#include "decode/events.h"
#include "decode/profile.h"
#include "disasm/code_finder.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

class PathReader;
class TracedSystem;

enum class Engine : uint8_t {
    opencsd,
    block,      // which hands to OpenCSD what it does not know
    reference,  // OpenCSD, but the block engine for a source that the OpenCSD at hand is known to decode wrongly
};

struct DecodeOptions {
    Engine engine = Engine::block;
    unsigned jobs = 1;
    bool all_processes = false;  // also those that were traced only by the way
    ProgressCallback on_progress;
    uint64_t shortest_stretch = 1 << 20;  // in bytes of trace; see PathIndex
};

// What a decode found, besides its events or counts.
struct Outcome {
    ByteAccount account;
    GapCounts gaps;
    // After a walk: the threads that moved between sinks with no timestamps to order their parts by.
    std::vector<const Thread*> unordered_threads;
};

struct Packet {
    size_t source = 0;
    size_t fragment = 0;
    uint64_t offset = 0;  // among that source's bytes in that fragment
    Bytes bytes;
    std::string_view text;
    bool valid = true;  // false for bytes before synchronisation, and for bad packets
};

// Adds the code that came with `trace`, to be searched first.
disasm::SearchPaths with_own_code(const tracefile::Trace& trace, disasm::SearchPaths paths);

// Decodes one trace, any number of times. Binaries and threads in events live as long as this does.
class Decoder {
public:
    // `trace` must outlive this. The code that came with it is searched before `paths`.
    Decoder(const tracefile::Trace& trace, disasm::SearchPaths paths, DecodeOptions options);
    ~Decoder();

    // Sends every event to `listener`, on this thread. Each traced thread's events come in the order that they
    // happened, as far as the trace tells. Other jobs decode ahead, and the events are the same for any number of them.
    Outcome walk(PathListener& listener);
    // The same events on demand. The reader must not outlive this, and only one may be in a call at a time.
    std::unique_ptr<PathReader> read_path();
    // The reader's outcome, with the gaps that only the decoder knows of.
    Outcome outcome_of(const PathReader& reader) const;
    // Counts on all jobs. The result is the same for any number of them.
    Profile count(Outcome* outcome = nullptr);
    // Needs no code.
    void list_packets(const std::function<void(const Packet&)>& on_packet);
    // Runs both engines, and throws CheckFailed at the first difference. Returns what it could not check, as sentences.
    std::vector<std::string> verify();

    const TracedSystem& system() const;
    // The binaries that the decodes so far have run into, by path.
    std::vector<const Binary*> binaries_reached() const;
    // Says at which stage the trace became nothing, for an outcome with no instructions.
    std::string explain_emptiness(const Outcome& outcome) const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cstrace::decode
