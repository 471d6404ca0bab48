#include "analysis/names.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

// If `text` starts with a word whose brackets enclose no arguments, such as "operator<<", returns that word's length.
size_t bracketed_word_length(std::string_view text) {
    constexpr std::string_view anonymous = "(anonymous namespace)", keyword = "operator";
    if (text.starts_with(anonymous)) return anonymous.size();
    if (!text.starts_with(keyword)) return 0;
    if (text.substr(keyword.size()).starts_with("()")) return keyword.size() + 2;
    return std::min(text.find_first_not_of("<>=-", keyword.size()), text.size());
}

// Replaces what lies in <> and () by "...", or else drops it with its brackets.
std::string without_arguments(std::string_view name, bool keep_brackets) {
    std::string rest;
    int depth = 0;
    for (size_t i = 0; i < name.size(); ++i) {
        if (const size_t length = bracketed_word_length(name.substr(i)); length != 0) {
            if (depth == 0) rest += name.substr(i, length);
            i += length - 1;
        } else if (name[i] == '<' || name[i] == '(') {
            if (depth++ != 0 || !keep_brackets) continue;
            rest += name[i];
            if (!name.substr(i).starts_with("()")) rest += "...";
        } else if (depth > 0 && (name[i] == '>' || name[i] == ')')) {
            if (--depth == 0 && keep_brackets) rest += name[i];
        } else if (depth == 0) {
            rest += name[i];
        }
    }
    return rest;
}

}  // namespace

std::string_view without_clone_suffix(std::string_view name) {
    if (const size_t clone = name.find(" [clone "); clone != std::string_view::npos) return name.substr(0, clone);
    return name.find('(') == std::string_view::npos ? name.substr(0, name.find('.')) : name;
}

std::string bare_name(std::string_view demangled) {
    std::string name = without_arguments(without_clone_suffix(demangled), false);
    for (const std::string_view qualifier : {" &&", " &", " volatile", " const"}) {
        if (name.ends_with(qualifier)) name.resize(name.size() - qualifier.size());
    }
    if (const size_t tag = name.find("[abi:"); tag != std::string::npos) name.resize(tag);
    // A function template's name starts with its return type.
    const size_t space = name.rfind(' ', std::min(name.find("operator"), name.find('(')));
    return space == std::string::npos ? name : name.substr(space + 1);
}

std::string brief_name(std::string_view demangled) {
    constexpr size_t comfortable = 48;
    return printable(demangled.size() <= comfortable ? demangled : without_arguments(demangled, true));
}

std::string source_name(const tracefile::Source& source) {
    if (source.cpu) return fmt::format("CPU {}", *source.cpu);
    return fmt::format("trace ID {:#x}{}{}", source.trace_id, source.sink.empty() ? "" : " in ",
                       printable(source.sink));
}

std::string thread_label(const tracefile::Trace& trace, const decode::Context& context) {
    const decode::Thread& thread = *context.thread;
    if (thread.tid < 0) return source_name(trace.sources[context.source]);
    std::string name = fmt::format("thread {}", thread.tid);
    if (!thread.comm.empty()) name += fmt::format(" ({})", printable(thread.comm));
    return thread.tid == 0 ? name + " of " + source_name(trace.sources[context.source]) : name;
}

bool names_function(std::string_view typed, std::string_view demangled) {
    if (typed == demangled || typed == without_clone_suffix(demangled)) return true;
    if (typed.starts_with("_Z") && disasm::demangle(typed) == demangled) return true;
    return typed == bare_name(demangled) || typed == brief_name(demangled);
}

void fail_no_function(std::string_view typed, const std::vector<std::string>& demangled_names) {
    std::vector<std::string> names;
    std::ranges::transform(demangled_names, std::back_inserter(names), bare_name);
    const std::string qualified_ending = fmt::format("::{}", typed);
    const auto qualified = std::ranges::find_if(names, [&](auto& name) { return name.ends_with(qualified_ending); });
    const std::string hint =
        qualified != names.end() ? fmt::format("; did you mean {}?", *qualified) : suggestion(typed, names);
    fail("no function called {} ran in this trace{}", typed,
         hint.empty() ? "; `cstrace profile --top 0` lists those that did" : hint);
}

}  // namespace cstrace::analysis
