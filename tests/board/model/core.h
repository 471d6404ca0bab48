// Follows what one CPU executes, and has its ETM trace it.
//
// Not modelled: cycle counts, the return stack, speculation, overflow, AArch32 and KVM's guests.
#pragma once

#include <cstdint>
#include <vector>

#include "etm.h"

namespace cstrace::board {

constexpr bool is_kernel_address(uint64_t address) { return address >> 63 != 0; }

// As QEMU translated it. Only its last instruction can branch.
struct Block {
    enum class Ending : uint8_t { none, direct, conditional, indirect, system_call, exception_return };

    uint64_t start = 0;
    std::vector<uint32_t> code;
    Ending ending = Ending::none;
    bool is_kernel_vector = false;  // where an exception taken from the kernel arrives

    uint64_t end() const { return start + 4 * code.size(); }
};

// What all the cores have in common.
struct System {
    uint8_t kernel_level = 1;      // 2 with VHE; learnt the first time that the kernel is interrupted
    uint64_t instructions = 0;     // of all cores
    int64_t time_not_running = 0;  // in nanoseconds

    // The guest's virtual counter, which is the clock for timestamps.
    uint64_t counter();
};

class Core {
public:
    Core(Etm& etm, System& system) : etm_(&etm), system_(&system) {}

    void begin(const Block& block) {
        interrupted_kernel_ |= block.is_kernel_vector;
        if (etm_->session() != 0) begin_while_enabled(block);
    }
    // Its last instruction has run, and did not fault.
    void finish(const Block& block) {
        if (etm_->session() != 0) finish_while_enabled(block);
    }

    // A plugin cannot read registers, so these come from Linux's accesses to memory.
    void switched_to(uint32_t thread) { thread_ = thread; }
    bool needs_exception_state() const { return interrupted_kernel_ || etm_->session() != 0; }
    void saved_exception_state(uint64_t elr, uint64_t spsr);
    void restored_exception_state(uint64_t elr, uint64_t spsr);

private:
    void begin_while_enabled(const Block& block);
    void finish_while_enabled(const Block& block);
    bool wanted(uint64_t address) const;
    void enter(const Block& block);
    void resolve_branch(uint64_t destination);
    void take_exception(uint64_t elr);
    etm::Exception exception_type(uint64_t vector, uint64_t elr) const;
    void emit_context(uint64_t address);
    void emit_timestamp();

    Etm* etm_;
    System* system_;
    uint64_t last_timestamp_ = 0;  // in System::instructions
    uint32_t thread_ = 0;
    bool interrupted_kernel_ = false;  // from a kernel vector until SPSR is saved

    // What starts afresh each time that the ETM is turned on.
    struct Session {
        unsigned number = 0;
        uint8_t level = 0;
        bool tracing = false;
        const Block* block = nullptr;  // the last one traced
        bool block_finished = false;   // where it went is not known yet
        uint32_t traced_thread = 0;
        size_t since_sync = etm::sync_period;
        uint64_t return_address = 0;
        uint8_t return_level = 0;
        // The blocks between a vector and the store of ELR wait here, since the exception packet comes first.
        std::vector<const Block*> held;
    } now_;
};

}  // namespace cstrace::board
