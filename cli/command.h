// Declares commands and their options. CLI11 stays behind this header, since it takes long to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace cstrace::cli {

namespace status {
constexpr int done = 0;
constexpr int check_failed = 1;
constexpr int bad_input = 2;
constexpr int recorder_failed = 125;  // for commands that pass on a workload's own status
}  // namespace status

// `names` is as in "-o,--output"; a name without dashes is a positional argument.
class Options {
public:
    Options(CLI::App& app, std::vector<std::string>*& workload) : app_(app), workload_(workload) {}

    void flag(const std::string& names, bool& value, const std::string& help);
    void add(const std::string& names, const std::string& kind, std::string& value, const std::string& help);
    void add(const std::string& names, const std::string& kind, std::optional<std::string>& value,
             const std::string& help);
    // Repeatable.
    void add(const std::string& names, const std::string& kind, std::vector<std::string>& values,
             const std::string& help);
    void add(const std::string& names, const std::string& kind, std::optional<uint64_t>& value,
             const std::string& help);
    void add(const std::string& names, const std::string& kind, std::optional<double>& value, const std::string& help);
    void choice(const std::string& names, const std::vector<std::string>& choices, std::string& value,
                const std::string& help);
    // The words after "--". If `bare`, also everything from the first word that is no option.
    void workload(std::vector<std::string>& words, bool bare);
    // Puts the options declared from here on under a heading in the help.
    void group(const std::string& heading);
    // For add_config_file().
    CLI::App& app() { return app_; }

private:
    CLI::App& app_;
    std::vector<std::string>*& workload_;
};

class Command {
public:
    struct Description {
        std::string name;
        std::string summary;
        std::string example;
        int failure_status = status::bad_input;
    };

    virtual ~Command() = default;
    virtual Description describe() const = 0;
    virtual void declare(Options& options) = 0;
    // Returns the exit status. An exception is printed and ends the program with `failure_status`.
    virtual int run() = 0;
};

// Parses the arguments, runs the chosen command and returns the exit status.
int run_command_line(const std::vector<std::unique_ptr<Command>>& commands, std::vector<std::string> arguments);

// The whole command line, for recordings to keep.
const std::vector<std::string>& command_line();

}  // namespace cstrace::cli
