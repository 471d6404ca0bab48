#include "cli/config_file.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::cli {
namespace {

namespace fs = std::filesystem;

std::string find_project_config() {
    std::error_code ignored;
    const fs::path here = fs::current_path(ignored);
    for (fs::path folder = here; !folder.empty(); folder = folder.parent_path()) {
        const fs::path file = folder / "cstrace.toml";
        if (fs::is_regular_file(file, ignored)) return file.lexically_relative(here);
        if (fs::exists(folder / ".git", ignored) || folder == folder.root_path()) break;
    }
    return "";
}

// CLI11 2.1 misreads a list that starts on the next line, holds a comment or is never closed, so it gets each on one
// line.
std::string with_lists_joined(std::string_view text, const std::string& path) {
    std::string joined;
    bool in_list = false;
    for (const std::string& line : lines_of(text)) {
        const std::string_view code = trim(std::string_view(line).substr(0, line.find('#')));
        if (in_list && !code.empty() && code.find_first_of("\"']") != 0) break;
        const size_t equals = code.find('=');
        in_list |= equals != std::string_view::npos && trim(code.substr(equals + 1)).starts_with('[');
        in_list &= !code.ends_with(']');
        joined.append(code).append(in_list ? "" : "\n");
    }
    if (in_list) fail("{}: a list has no closing ], or has a value that lacks quotes or holds #", path);
    return joined;
}

// CLI11 reads the file. This checks the names, and makes paths relative to the file, so that it means the same in
// every folder.
class ProjectConfig final : public CLI::ConfigTOML {
public:
    ProjectConfig(const CLI::App& app, ConfigFile file) : app_(app), file_(std::move(file)) {}

    std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
        if (app_.count("--no-config") != 0 || app_.count("--help") != 0) return {};
        path_ = app_.get_config_ptr()->as<std::string>();
        const std::string text(std::istreambuf_iterator<char>(input), {});
        if (text.find('\0') != std::string::npos) fail("{} is not UTF-8 text; save it as that", path_);
        std::istringstream settings(with_lists_joined(without_byte_order_mark(text), path_));

        std::map<std::string, std::vector<std::string>> values;
        for (const CLI::ConfigItem& item : CLI::ConfigTOML::from_config(settings)) {
            if (item.name == "++" || item.name == "--") continue;  // where a section starts and ends
            const CLI::Option& option = option_for(item);
            for (const std::string& value : item.inputs) {
                if (!value.empty()) values[option.get_single_name()].push_back(checked_value(option, value));
            }
        }
        values.try_emplace("root", std::vector{from_its_folder(".")});
        std::vector<CLI::ConfigItem> items;
        for (auto& [name, inputs] : values) {
            items.emplace_back().name = name;
            items.back().inputs = std::move(inputs);
        }
        return items;
    }

    const std::string& path() const { return path_; }

private:
    const CLI::Option& option_for(const CLI::ConfigItem& item) const {
        if (const std::string section = join(item.parents, ".");
            !section.empty() && lower_case(section) != file_.section) {
            fail("{}: there is no section [{}]; the only one is [{}]", path_, section, file_.section);
        }
        std::string name = lower_case(item.name);
        std::ranges::replace(name, '_', '-');
        std::vector<std::string> names;
        for (const CLI::Option* option : app_.get_options()) {
            const bool is_setting = std::ranges::count(file_.groups, option->get_group()) != 0 ||
                                    std::ranges::count(file_.others, option->get_single_name()) != 0;
            if (!is_setting) continue;
            if (option->get_single_name() == name) return *option;
            names.push_back(option->get_single_name());
        }
        const std::string hint = suggestion(name, names);
        fail("{}: there is no setting {}{}", path_, item.name,
             hint.empty() ? "; these can be set: " + join(names, ", ") : hint);
    }

    std::string checked_value(const CLI::Option& option, const std::string& value) const {
        // A # starts a comment even in a string, and CLI11 knows no escapes. Either leaves a quote behind.
        if (value.find_first_of("\"'") != std::string::npos) {
            fail("{}: cannot read the value of {}, at {}; close each quote, and keep # and quotes out of values", path_,
                 option.get_single_name(), value);
        }
        const std::string kind = option.get_type_name();
        if ((kind == "FILE" || kind == "DIR") && value != "-") return from_its_folder(value);
        const size_t equals = value.find('=');
        if (kind != "OLD=NEW" || equals == std::string::npos) return value;
        return value.substr(0, equals + 1) + from_its_folder(value.substr(equals + 1));
    }

    std::string from_its_folder(const std::string& path) const {
        return (fs::path(path_).parent_path() / path).lexically_normal();
    }

    const CLI::App& app_;
    ConfigFile file_;
    mutable std::string path_;  // of the file that was read
};

}  // namespace

void add_config_file(CLI::App& app, const ConfigFile& file) {
    const std::string found = find_project_config();
    app.set_config("--config", found, "Take settings from this file, not from the project's cstrace.toml")
        ->type_name("FILE");
    app.add_flag("--no-config")->description("Take settings from no file");
    app.config_formatter(std::make_shared<ProjectConfig>(app, file));
}

std::string config_file_in_use(const CLI::App& app) {
    const auto* config = dynamic_cast<const ProjectConfig*>(app.get_config_formatter().get());
    return config == nullptr || config->path().empty() ? "" : ", with the settings of " + config->path();
}

}  // namespace cstrace::cli
