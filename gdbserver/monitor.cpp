#include "gdbserver/monitor.h"

#include "base/error.h"
#include "base/text.h"

namespace cstrace::gdbserver {
namespace {

constexpr std::string_view monitor_help =
    "monitor position                    the number of the thread's next instruction, as `cstrace decode` counts\n"
    "monitor goto NUMBER|begin|end       go to just before that instruction\n"
    "monitor goto-time TICKS             go to just after the first timestamp that is as late\n"
    "monitor stop-at-gaps on|off         stop on the other side of a gap in the trace (default: on)\n"
    "monitor step-into-handlers on|off   step into the kernel and signal handlers, not over them (default: off)\n";

std::string position_text(Target& target, size_t thread) {
    const analysis::Cursor& cursor = target.cursor(thread);
    const std::string name = fmt::format("Thread {}", target.threads()[thread].id);
    const std::string total = with_commas(cursor.thread().instructions());
    std::string text =
        cursor.number() > cursor.thread().instructions()
            ? fmt::format("{} is after instruction {}, its last", name, total)
            : fmt::format("{} is before instruction {} of {}", name, with_commas(cursor.number()), total);
    if (cursor.time()) text += fmt::format(", after timestamp {}", *cursor.time());
    text += ".\n";
    if (const std::string crash = crash_of(cursor.thread());
        !crash.empty() && cursor.number() >= crash_position(cursor)) {
        text += fmt::format("Its trace ends in {}.\n", crash);
    }
    if (cursor.number() != cursor.last_number()) return text;
    if (const decode::Gap* gap = cursor.thread().final_state().pending_gap()) {
        text += fmt::format("Beyond this point the trace has a gap ({}).\n", describe(*gap));
    }
    return text;
}

uint64_t typed_number(std::string word) {
    std::erase(word, ',');  // as the reports print numbers
    const std::optional<uint64_t> number = parse_number(word);
    if (!number) fail("{} is no number; see `monitor help`", word);
    return *number;
}

void seek_as_typed(analysis::Cursor& cursor, const std::string& verb, const std::string& word) {
    if (verb == "goto") {
        cursor.seek(word == "begin" ? 1 : word == "end" ? cursor.last_number() : typed_number(word));
    } else if (!cursor.seek_time(typed_number(word))) {
        fail("this thread has no instruction after such a timestamp; `cstrace record --timestamps` records time");
    }
}

}  // namespace

std::string run_monitor_command(Target& target, size_t thread, std::string_view command) {
    const std::vector<std::string> words = split(lower_case(command), ' ');
    if (words.empty() || words[0] == "help") return std::string(monitor_help);
    const std::string& verb = words[0];
    if (words.size() == 1 && verb == "position") return position_text(target, thread);
    if (words.size() == 2 && (verb == "goto" || verb == "goto-time")) {
        const bool has_other_libraries =
            target.place(thread, [&](analysis::Cursor& cursor) { seek_as_typed(cursor, verb, words[1]); });
        return position_text(target, thread) +
               (has_other_libraries ? "Other code is loaded here: `sharedlibrary` reads its symbols.\n" : "");
    }
    if (words.size() == 2 && (words[1] == "on" || words[1] == "off")) {
        bool* setting = verb == "stop-at-gaps"         ? &target.stops_at_gaps
                        : verb == "step-into-handlers" ? &target.steps_into_handlers
                                                       : nullptr;
        if (setting != nullptr) {
            *setting = words[1] == "on";
            return {};
        }
    }
    fail("there is no command `monitor {}`; see `monitor help`", command);
}

}  // namespace cstrace::gdbserver
