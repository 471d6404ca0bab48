#pragma once

#include <cstdint>
#include <functional>

namespace cstrace::decode {

// Where every byte went. `bytes` is the sum of the five fields after it.
struct ByteAccount {
    uint64_t bytes = 0;
    uint64_t framing = 0;         // frame IDs, sync words and padding
    uint64_t other_sources = 0;   // STM, ITM and unknown trace IDs
    uint64_t unsynchronised = 0;  // before a source's first synchronisation point
    uint64_t block_engine = 0;
    uint64_t opencsd = 0;
    uint64_t instructions = 0;

    ByteAccount& operator+=(const ByteAccount& more) {
        for (const auto field :
             {&ByteAccount::bytes, &ByteAccount::framing, &ByteAccount::other_sources, &ByteAccount::unsynchronised,
              &ByteAccount::block_engine, &ByteAccount::opencsd, &ByteAccount::instructions}) {
            this->*field += more.*field;
        }
        return *this;
    }
};

// In bytes of trace. Called from one thread at a time.
using ProgressCallback = std::function<void(uint64_t done, uint64_t total)>;

}  // namespace cstrace::decode
