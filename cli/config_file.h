#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace cstrace::cli {

// The settings that a project keeps for one command.
struct ConfigFile {
    std::string section;              // the command's name; its settings may stand under that heading, or under none
    std::vector<std::string> groups;  // the options under these headings of the help may be set,
    std::vector<std::string> others;  // and these
};

// Adds --config and --no-config to `app`, after its other options. Without them the file is cstrace.toml, in the
// current folder or the nearest one above, up to the top of the repository. The command line overrides the file.
void add_config_file(CLI::App& app, const ConfigFile& file);

// For the end of a message about an option: ", with the settings of PATH". Empty if no file was read.
std::string config_file_in_use(const CLI::App& app);

}  // namespace cstrace::cli
