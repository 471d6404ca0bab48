#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/flat_map.h"
#include "decode/events.h"
#include "disasm/elf/landing_pads.h"

namespace cstrace::analysis {

// Calls deeper than this are counted together, as FunctionTable::too_deep.
constexpr size_t max_call_depth = 1024;

// What a function's name tells of its effect on the stack.
enum class Role : uint8_t {
    plain,
    unnamed,    // code that no symbol covers
    start,      // where a program starts
    stub,       // in the PLT
    resolver,   // binds a stub on its first use
    cold,       // the rarely run part of another function
    set_jump,   // setjmp, whose caller a longjmp can come back to
    resume,     // _Unwind_Resume, which carries on unwinding past its caller
    scheduler,  // Linux's __schedule, below which tracing stops and starts when it follows a task
    vectors,    // Linux's outer exception vectors, for KPTI or Spectre-BHB, which go on to the real ones with a RET
};

struct Function {
    std::string name;  // demangled
    std::string binary;
    std::string build_id;
    uint64_t address = 0;
    Role role = Role::plain;
};

// An address, as the call stack sees it.
struct CodePlace {
    uint64_t runtime_address = 0;
    uint32_t region = 0;    // the function around it. All of a binary's code with no symbol is one region.
    uint32_t function = 0;  // what a call to here is called: the region, or "libc.so.6+0x27780"
    Role role = Role::plain;
    bool is_entry = false;

    bool may_be_entry() const { return is_entry || role == Role::unnamed; }
};

// Numbers the functions of any number of traces. The table keeps no pointers into a trace.
class FunctionTable {
public:
    static constexpr uint32_t too_deep = 0;

    FunctionTable();

    // The location's binary must have an image.
    CodePlace place_of(const decode::Location& location);
    // Where an exception that passes through `call` resumes, at run time.
    std::optional<uint64_t> landing_pad_of(const decode::Block& call);
    const Function& operator[](uint32_t id) const { return functions_[id]; }
    size_t size() const { return functions_.size(); }

    // For each function, whether any of `typed` names it. Throws if one of them names none.
    std::vector<bool> find(const std::vector<std::string>& typed) const;

private:
    std::vector<Function> functions_;
    // By build ID or else path, then by address.
    std::map<std::string, FlatMap<WordKey, uint32_t>> ids_;
    std::map<std::string, disasm::LandingPads> landing_pads_;  // by the same key
};

// Tells which functions the user means, while a walk is still adding to the table.
class FunctionChoice {
public:
    FunctionChoice(const FunctionTable& functions, std::vector<std::string> typed)
        : functions_(functions), typed_(std::move(typed)) {}

    bool empty() const { return typed_.empty(); }
    bool has(uint32_t function) {
        while (function >= chosen_.size()) add_next();
        return chosen_[function];
    }

private:
    void add_next();

    const FunctionTable& functions_;
    std::vector<std::string> typed_;
    std::vector<bool> chosen_;
};

}  // namespace cstrace::analysis
