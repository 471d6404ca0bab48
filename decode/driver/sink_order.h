// Finds the threads whose path is spread over sinks in an order that the trace does not tell.
//
// A fragment's place in the file dates only its end. If it names its thread, that thread ran from its start to its end,
// and so in no other sink meanwhile. Any other fragment may overlap those of other sinks.
#pragma once

#include <map>
#include <vector>

#include "decode/events.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

class SinkOrder {
public:
    void add(const Thread& thread, const tracefile::Fragment& fragment) {
        if (thread.tid <= 0) return;  // each CPU has a path of its own; see ThreadKey
        Seen& seen = threads_.try_emplace(thread.id, Seen{&thread, fragment.route}).first->second;
        seen.in_several_sinks |= fragment.route != seen.first_route;
        seen.in_shared_fragment |= !fragment.tid;
    }

    // In order of creation.
    std::vector<const Thread*> unordered_threads() const {
        std::vector<const Thread*> unordered;
        for (const auto& [id, seen] : threads_) {
            if (seen.in_several_sinks && seen.in_shared_fragment) unordered.push_back(seen.thread);
        }
        return unordered;
    }

private:
    struct Seen {
        const Thread* thread = nullptr;
        size_t first_route = 0;
        bool in_several_sinks = false;
        bool in_shared_fragment = false;
    };

    std::map<uint32_t, Seen> threads_;  // by Thread::id
};

}  // namespace cstrace::decode
