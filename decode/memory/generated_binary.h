// The generated code of one process, as one binary.
//
// A binary has one instruction at each address, but a runtime can put many there, one after the other. So each later
// version of an address lies 2^48 higher in the binary: what reports call 0x2ffff80001000 is the third version of the
// code at 0xffff80001000. Code that is never replaced keeps its real address.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "disasm/image.h"
#include "tracefile/generated/code.h"

namespace cstrace::decode {

class GeneratedBinary {
public:
    // `functions` name the code, and must outlive this.
    GeneratedBinary(std::string name, std::span<const tracefile::JitFunction> functions)
        : name_(std::move(name)), functions_(functions) {}

    // Returns the version's load bias, or nothing if those addresses have all the versions that there is room for. The
    // same bytes at the same address are one version. `function` is the version's, if the caller knows.
    std::optional<uint64_t> add(uint64_t start, Bytes bytes, std::optional<size_t> function = {});
    // For samples, which need no code: names every function at its real address.
    void add_names_alone() { names_alone_ = true; }

    const std::string& name() const { return name_; }
    // Made on first use, after which nothing more may be added. Not thread-safe.
    const std::shared_ptr<const disasm::Image>& image();

private:
    struct Version {
        uint64_t start = 0;  // at run time
        Bytes bytes;
        std::optional<size_t> function;
    };

    bool is_free(uint64_t address, uint64_t size) const;

    std::string name_;
    std::span<const tracefile::JitFunction> functions_;
    bool names_alone_ = false;
    std::map<uint64_t, Version> versions_;                                                 // by address in the binary
    std::map<std::tuple<uint64_t, std::string_view, std::string_view>, uint64_t> biases_;  // by start, bytes and name
    std::shared_ptr<const disasm::Image> image_;
};

}  // namespace cstrace::decode
