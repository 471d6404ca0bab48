#include "capture/render.h"

#include <array>

#include "base/json.h"
#include "base/text.h"

namespace cstrace::capture {
namespace {

std::string_view verdict_name(Verdict verdict) {
    constexpr std::array names{"ok", "warning", "failure"};
    return names.at(static_cast<size_t>(verdict));
}

std::string_view event_kind(const PmuEvent& event) {
    return event.type == PERF_TYPE_RAW ? "pmu" : event.is_hardware() ? "hardware" : "software";
}

// As -e takes it: "r17". Empty for the kernel's generic events.
std::string raw_spelling(const PmuEvent& event) {
    return event.type == PERF_TYPE_RAW ? fmt::format("r{:x}", event.config) : "";
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

std::string render_text(const std::vector<Check>& checks, bool colour) {
    constexpr std::array colours{32, 33, 31};  // green, yellow, red
    std::string text;
    for (const Check& check : checks) {
        std::string verdict = fmt::format("{:<9}", verdict_name(check.verdict));
        if (colour) verdict = fmt::format("\033[{}m{}\033[0m", colours.at(static_cast<size_t>(check.verdict)), verdict);
        text += fmt::format("{}{:<17}{}\n", verdict, check.name, printable(check.finding));
        if (!check.fix.empty()) text += fmt::format("{:26}{}\n", "", printable(check.fix));
    }
    return text;
}

std::string render_json(const std::vector<Check>& checks) {
    Json json = {{"format", "cstrace-doctor"}, {"version", 1}, {"ok", none_failed(checks)}, {"checks", Json::array()}};
    for (const Check& check : checks) {
        json["checks"].push_back({{"name", check.name},
                                  {"verdict", verdict_name(check.verdict)},
                                  {"finding", check.finding},
                                  {"fix", text_or_null(check.fix)}});
    }
    return json_text(json);
}

std::string render_text(const std::vector<PmuEvent>& events) {
    std::string text;
    for (const PmuEvent& event : events) {
        text += trim(fmt::format("{:<28}{:<10}{}", event.name, event_kind(event), raw_spelling(event)));
        text += '\n';
    }
    return text;
}

std::string render_json(const std::vector<PmuEvent>& events) {
    Json json = {{"format", "cstrace-events"}, {"version", 1}, {"events", Json::array()}};
    for (const PmuEvent& event : events) {
        json["events"].push_back(
            {{"name", event.name}, {"kind", event_kind(event)}, {"raw", text_or_null(raw_spelling(event))}});
    }
    return json_text(json);
}

std::string render_text(const CountResult& result) {
    std::string text;
    for (const EventCount& count : result.counts) {
        const std::optional<uint64_t> estimate = count.estimate();
        const std::string name = count.event.name + (count.event.counts_nanoseconds() ? " (ns)" : "");
        if (!estimate) {
            text += fmt::format("{:>18}  {:<24}never had a counter\n", "-", name);
        } else if (count.share_counted < 1) {
            text += fmt::format("{:>18}  {:<24}scaled from {:.0f}% of the time\n", "~" + with_commas(*estimate), name,
                                100 * count.share_counted);
        } else {
            text += fmt::format("{:>18}  {}\n", with_commas(*estimate), name);
        }
    }
    return text + fmt::format("{:>18.3f}  seconds elapsed\n", result.seconds);
}

std::string render_json(const CountResult& result) {
    Json json = {{"format", "cstrace-stat"}, {"version", 1}, {"seconds", result.seconds}, {"events", Json::array()}};
    for (const EventCount& count : result.counts) {
        const std::optional<uint64_t> estimate = count.estimate();
        json["events"].push_back({{"name", count.event.name},
                                  {"count", estimate ? Json(*estimate) : Json()},
                                  {"scaled", count.share_counted < 1},
                                  {"counted", count.counted},
                                  {"share_counted", count.share_counted}});
    }
    return json_text(json);
}

}  // namespace cstrace::capture
