#include "cli/command.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/config_file.h"
#include "cli/messages.h"

namespace cstrace::cli {
namespace {

std::vector<std::string> whole_command_line;

int run_one(Command& command, std::vector<std::string> arguments) {
    const Command::Description description = command.describe();
    CLI::App app(description.summary, "cstrace " + description.name);
    app.footer("Example:\n  " + description.example);
    app.get_formatter()->column_width(34);
    std::vector<std::string>* workload = nullptr;
    Options options(app, workload);
    command.declare(options);

    try {
        std::vector<std::string> after_dashes;
        if (const auto dashes = std::ranges::find(arguments, "--"); workload != nullptr && dashes != arguments.end()) {
            after_dashes.assign(dashes, arguments.end());
            arguments.erase(dashes, arguments.end());
        }
        std::ranges::reverse(arguments);  // as CLI11 takes them
        app.parse(arguments);
        if (workload != nullptr) {
            *workload = app.remaining();
            if (!workload->empty() && workload->front().starts_with('-')) throw CLI::ExtrasError({workload->front()});
            // Dashes after a bare command are that command's own.
            const bool drop_dashes = workload->empty() && !after_dashes.empty();
            workload->insert(workload->end(), after_dashes.begin() + (drop_dashes ? 1 : 0), after_dashes.end());
        }
        return command.run();
    } catch (const CLI::Success& help) {
        return app.exit(help);
    } catch (const CLI::ParseError& error) {
        report_error(
            fmt::format("{}{}; see `cstrace {} --help`", error.what(), config_file_in_use(app), description.name));
        return status::bad_input;
    } catch (const CheckFailed& failure) {
        report_error(failure.what());
        return status::check_failed;
    } catch (const std::exception& error) {
        report_error(error.what());
        return description.failure_status;
    }
}

void print_overview(std::FILE* stream, const std::vector<std::unique_ptr<Command>>& commands) {
    fmt::print(stream, "Record Arm CoreSight trace, and turn it into listings, profiles and branch coverage.\n\n");
    fmt::print(stream, "Usage: cstrace COMMAND [OPTIONS]\n\nCommands:\n");
    for (const auto& command : commands) {
        fmt::print(stream, "  {:<10}{}\n", command->describe().name, command->describe().summary);
    }
    fmt::print(stream, "\n`cstrace COMMAND --help` gives the options and an example.\n");
}

}  // namespace

void Options::flag(const std::string& names, bool& value, const std::string& help) {
    app_.add_flag(names, value, help);
}

void Options::add(const std::string& names, const std::string& kind, std::string& value, const std::string& help) {
    app_.add_option(names, value, help)->type_name(kind);
}

void Options::add(const std::string& names, const std::string& kind, std::optional<std::string>& value,
                  const std::string& help) {
    app_.add_option_function<std::string>(
            names, [&value](const std::string& text) { value = text; }, help)
        ->type_name(kind);
}

void Options::add(const std::string& names, const std::string& kind, std::vector<std::string>& values,
                  const std::string& help) {
    // One value each time, or the option would swallow the positional arguments after it.
    app_.add_option(names, values, help)->type_name(kind)->allow_extra_args(!names.starts_with('-'));
}

void Options::add(const std::string& names, const std::string& kind, std::optional<uint64_t>& value,
                  const std::string& help) {
    const auto parse = [names, &value](const std::string& text) {
        value = parse_number(text);
        if (!value) throw CLI::ValidationError(names, text + " is not a whole number");
    };
    app_.add_option_function<std::string>(names, parse, help)->type_name(kind);
}

void Options::add(const std::string& names, const std::string& kind, std::optional<double>& value,
                  const std::string& help) {
    const auto keep = [names, &value](double number) {
        if (!std::isfinite(number) || number < 0) throw CLI::ValidationError(names, "needs a number from 0 up");
        value = number;
    };
    app_.add_option_function<double>(names, keep, help)->type_name(kind);
}

void Options::choice(const std::string& names, const std::vector<std::string>& choices, std::string& value,
                     const std::string& help) {
    app_.add_option(names, value, help)->type_name(join(choices, "|"))->check(CLI::IsMember(choices).description(""));
}

void Options::workload(std::vector<std::string>& words, bool bare) {
    workload_ = &words;
    app_.prefix_command(bare);
    app_.get_formatter()->label("OPTIONS", bare ? "OPTIONS] [-- COMMAND..." : "OPTIONS");
}

void Options::group(const std::string& heading) { app_.option_defaults()->group(heading); }

const std::vector<std::string>& command_line() { return whole_command_line; }

int run_command_line(const std::vector<std::unique_ptr<Command>>& commands, std::vector<std::string> arguments) {
    whole_command_line = arguments;
    if (arguments.size() < 2) {
        print_overview(stderr, commands);
        return status::bad_input;
    }
    std::string name = arguments[1];
    arguments.erase(arguments.begin(), arguments.begin() + 2);
    if (name == "help" && !arguments.empty()) name = std::exchange(arguments.front(), "--help");
    if (name == "--help" || name == "-h" || name == "help") {
        print_overview(stdout, commands);
        return status::done;
    }
    if (name == "--version") {
        fmt::print("cstrace {}\n", CSTRACE_VERSION);
        return status::done;
    }
    std::vector<std::string> names;
    for (const auto& command : commands) {
        names.push_back(command->describe().name);
        if (names.back() == name) return run_one(*command, arguments);
    }
    const std::string hint = suggestion(name, names);
    report_error(fmt::format("there is no command {}{}", name, hint.empty() ? "; see `cstrace --help`" : hint));
    return status::bad_input;
}

}  // namespace cstrace::cli
