#include "report/path/event_json.h"

#include "analysis/path/block_cache.h"
#include "base/json.h"
#include "disasm/branch_names.h"

namespace cstrace::report {
namespace {

// Those of "binary", "binary_address", "function" and "offset" that are known, each after a comma.
std::string location_fields(const decode::Location& location) {
    if (location.binary == nullptr) return "";
    std::string fields = R"(,"binary":)" + json_string(location.binary->path);
    if (!location.binary->image) return fields;
    fields += fmt::format(R"(,"binary_address":"{:#x}")", location.address);
    if (const disasm::Symbol* symbol = location.binary->image->symbol_at(location.address)) {
        fields += fmt::format(R"(,"function":{},"offset":{})", json_string(disasm::demangle(symbol->name)),
                              location.address - symbol->address);
    }
    return fields;
}

std::string block_fields(const decode::Block& block) {
    const uint64_t start = block.start.runtime_address();
    std::string fields = fmt::format(
        R"(,"start":"{:#x}","end":"{:#x}","instructions":{},"isa":"{}"{},"last":"{}","conditional":{},"indirect":{})",
        start, start + block.size, block.instructions, name_of(block.isa), location_fields(block.start),
        name_of(block.last.flow), block.last.conditional, block.last.indirect);
    if (block.condition_failed) fields += R"(,"condition_failed":true)";
    if (block.has_fixed_target()) fields += fmt::format(R"(,"target":"{:#x}")", block.target.runtime_address());
    return fields;
}

class EventJson final : public analysis::SelectionListener {
public:
    EventJson(const tracefile::Trace& trace, Output& out) : trace_(trace), out_(out) {}

    void on_shown(bool shown) override { shown_ = shown; }
    bool needs_hidden_runs() const override { return false; }
    void on_hidden_runs(uint64_t executed) override { executed_ = executed; }

    void on_context(const decode::Context& context) override {
        const tracefile::Source& source = trace_.sources[context.source];
        const decode::Thread& thread = *context.thread;
        executed_ = context.executed;
        origin_ = fmt::format(R"(,"buffer":{},"trace_id":{})", json_string(source.sink), source.trace_id);
        if (source.cpu) origin_ += fmt::format(R"(,"cpu":{})", *source.cpu);
        if (thread.tid >= 0) origin_ += fmt::format(R"(,"tid":{})", thread.tid);
        context_ = fmt::format(R"(,"exception_level":{})", context.exception_level);
        if (thread.tid >= 0) context_ += fmt::format(R"(,"pid":{},"comm":{})", thread.pid, json_string(thread.comm));
    }

    void on_run(const decode::Block& block, bool taken) override {
        const uint64_t number = executed_ + 1;
        executed_ += block.instructions;
        if (!begin("run")) return;
        out_.write(R"(,"number":)");
        out_.write(std::to_string(number));
        out_.write(blocks_.get(block, [&] { return block_fields(block); }));
        out_.write(taken ? ",\"taken\":true}\n" : ",\"taken\":false}\n");
    }

    void on_target(const decode::Block& /*from*/, const decode::Location& to) override {
        if (!begin("target")) return;
        const auto [cached, is_new] = targets_.try_emplace({to.binary, to.address, to.bias});
        if (is_new) cached->second = fmt::format(R"(,"address":"{:#x}"{})", to.runtime_address(), location_fields(to));
        out_.write(cached->second);
        out_.write("}\n");
    }

    void on_exception(const decode::Exception& exception) override {
        if (!begin("exception")) return;
        out_.print(R"(,"exception_number":{},"name":{})", exception.number, json_string(exception.name));
        if (exception.has_return) out_.print(R"(,"return":"{:#x}")", exception.preferred_return.runtime_address());
        out_.write("}\n");
    }

    void on_trace_on() override {
        if (begin("restart")) out_.write("}\n");
    }

    void on_timestamp(uint64_t ticks) override {
        if (!begin("timestamp")) return;
        out_.print(R"(,"ticks":{})", ticks);
        if (trace_.clock) out_.print(R"(,"nanoseconds":{})", trace_.clock->nanoseconds(ticks));
        out_.write("}\n");
    }

    void on_cycles(uint32_t elapsed, const decode::Block* /*last_run*/) override {
        if (begin("cycles")) out_.print(",\"elapsed\":{}}}\n", elapsed);
    }

    void on_gap(const decode::Gap& gap) override {
        if (!begin("gap")) return;
        out_.print(",\"cause\":\"{}\",\"detail\":{}}}\n", tracefile::name_of(gap.cause), json_string(gap.detail));
    }

private:
    // Starts an event's line, unless it is not shown. A context is written with the first event of it that is.
    bool begin(std::string_view type) {
        if (!shown_) return false;
        if (!context_.empty()) out_.print("{{\"type\":\"context\"{}{}}}\n", origin_, std::exchange(context_, ""));
        out_.write(R"({"type":")");
        out_.write(type);
        out_.write("\"");
        out_.write(origin_);
        return true;
    }

    const tracefile::Trace& trace_;
    Output& out_;
    bool shown_ = true;
    uint64_t executed_ = 0;
    std::string origin_;   // the fields that every event has
    std::string context_;  // the fields of a context that is yet to be written
    analysis::BlockCache<std::string> blocks_;
    std::map<std::tuple<const decode::Binary*, uint64_t, uint64_t>, std::string> targets_;
};

}  // namespace

void write_event_json(const tracefile::Trace& trace, const analysis::SelectedWalk& walk, Output& out) {
    EventJson events(trace, out);
    walk(events);
}

}  // namespace cstrace::report
