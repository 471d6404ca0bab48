#include "base/json.h"
#include "base/output.h"
#include "base/text.h"
#include "capture/pmu/counting.h"
#include "cli/commands/commands.h"
#include "cli/messages.h"
#include "cli/target_options.h"

namespace cstrace::cli {
namespace {

std::string_view event_kind(const capture::PmuEvent& event) {
    return event.type == PERF_TYPE_RAW ? "pmu" : event.is_hardware() ? "hardware" : "software";
}

void list_events(bool as_json, Output& out) {
    Json json = {{"format", "cstrace-events"}, {"version", 1}, {"events", Json::array()}};
    for (const capture::PmuEvent& event : capture::available_events()) {
        const std::string number = event.type == PERF_TYPE_RAW ? fmt::format("r{:x}", event.config) : "";
        json["events"].push_back(
            {{"name", event.name}, {"kind", event_kind(event)}, {"raw", number.empty() ? Json() : Json(number)}});
        if (!as_json) out.print("{}\n", trim(fmt::format("{:<28}{:<10}{}", event.name, event_kind(event), number)));
    }
    if (as_json) out.write(json_text(json));
}

void print_counts_as_json(const capture::CountResult& result, Output& out) {
    Json json = {{"format", "cstrace-stat"}, {"version", 1}, {"seconds", result.seconds}, {"events", Json::array()}};
    for (const capture::EventCount& count : result.counts) {
        const std::optional<uint64_t> estimate = count.estimate();
        json["events"].push_back({{"name", count.event.name},
                                  {"count", estimate ? Json(*estimate) : Json()},
                                  {"scaled", count.share_counted < 1},
                                  {"counted", count.counted},
                                  {"share_counted", count.share_counted}});
    }
    out.write(json_text(json));
}

void print_counts(const capture::CountResult& result, Output& out) {
    for (const capture::EventCount& count : result.counts) {
        const std::optional<uint64_t> estimate = count.estimate();
        const std::string name = count.event.name + (count.event.counts_nanoseconds() ? " (ns)" : "");
        if (!estimate) {
            out.print("{:>18}  {:<24}never had a counter\n", "-", name);
        } else if (count.share_counted < 1) {
            out.print("{:>18}  {:<24}scaled from {:.0f}% of the time\n", "~" + with_commas(*estimate), name,
                      100 * count.share_counted);
        } else {
            out.print("{:>18}  {}\n", with_commas(*estimate), name);
        }
    }
    out.print("{:>18.3f}  seconds elapsed\n", result.seconds);
}

class StatCommand final : public Command {
public:
    Description describe() const override {
        return {"stat", "Count events, such as cycles and cache misses", "cstrace stat -e cycles,instructions -- ./app",
                status::recorder_failed};
    }

    void declare(Options& options) override {
        options.workload(flags_.command, true);
        options.add("-e,--event", "EVENT,...", events_, "Names from --list, or raw numbers such as r17");
        options.flag("--list", list_, "Show the events that this machine offers");
        options.choice("--format", {"text", "json"}, format_, "Default: text");
        options.add("-o,--output", "FILE", output_, "Write the result here, not to standard output");
        options.group("What to count");
        declare_target(options, flags_);
        options.flag("--kernel", flags_.kernel, "The kernel too");
    }

    int run() override {
        Output out(output_);
        if (list_) {
            list_events(format_ == "json", out);
            out.commit();
            return status::done;
        }
        capture::CountRequest request = make_count_request(flags_, events_);
        request.announce = report_note;
        const capture::CountResult result = capture::count_events(request);
        (format_ == "json" ? print_counts_as_json : print_counts)(result, out);
        out.commit();
        for (const std::string& note : result.notes) report_note(note);
        return result.status;
    }

private:
    capture::TargetFlags flags_;
    std::vector<std::string> events_;
    std::string format_ = "text";
    std::string output_;
    bool list_ = false;
};

}  // namespace

std::unique_ptr<Command> make_stat_command() { return std::make_unique<StatCommand>(); }

}  // namespace cstrace::cli
