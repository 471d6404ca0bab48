#include "gdbserver/modules.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/output.h"
#include "base/text.h"
#include "gdbserver/helper_library.h"

namespace cstrace::gdbserver {
namespace {

// A JIT can have thousands of address spaces. The others are adopted if execution gets there.
constexpr size_t most_spaces_at_first = 64;

std::optional<uint64_t> find_signal_return(const decode::Location& start) {
    if (start.binary->path != "[vdso]" && start.binary->path != "[sigpage]") return std::nullopt;
    const size_t found = as_text(start.binary->image->code_at(start.address)).find(as_text(signal_return_code()));
    return found == std::string::npos ? std::nullopt : std::optional(start.runtime_address() + found);
}

}  // namespace

Modules::Modules(const decode::TracedSystem& system, const std::vector<decode::Context>& contexts)
    : system_(system), signal_return_(invented::signal_return) {
    for (const decode::Context& context : contexts) {
        const std::vector<const decode::AddressSpace*> spaces = system.spaces_of(context);
        for (size_t index = std::min(spaces.size(), most_spaces_at_first); index-- > 0;) adopt(*spaces[index]);
    }
    has_several_programs_ = std::ranges::any_of(
        displaced_, [](const auto& each) { return file_name(each.first->path).find(".so") == std::string_view::npos; });
}

void Modules::adopt(const decode::AddressSpace& space) {
    for (const decode::Region& region : space.regions()) {
        const decode::Location start = region.code->locate(region.start);
        if (!start.binary->image) continue;
        auto old = modules_.upper_bound(region.start);
        for (; old != modules_.end() && old->second.start < region.end; old = modules_.erase(old)) {
            const auto [old_start, binary, bias] = old->second;
            const bool is_replaced = binary != start.binary || bias != start.bias;
            if (is_replaced && !view_of(*binary).elf_bytes().empty()) displaced_.emplace(binary, bias);
        }
        displaced_.erase({start.binary, start.bias});
        modules_.emplace(region.end, Module{region.start, start.binary, start.bias});
        signal_return_ = find_signal_return(start).value_or(signal_return_);
    }
    files_.clear();
    unwind_rows_.clear();
}

bool Modules::show(const decode::Context& context, const decode::Location& location) {
    const auto is_it = [&](const decode::Location& other) {
        return other.binary == location.binary && other.bias == location.bias;
    };
    if (location.binary == nullptr || !location.binary->image || is_it(locate(location.runtime_address())))
        return false;
    for (const decode::AddressSpace* space : system_.spaces_of(context)) {
        if (!is_it(space->at(location.runtime_address()).location)) continue;
        adopt(*space);
        return is_it(locate(location.runtime_address()));
    }
    return false;
}

// A mapping holds only the binary's code. Its read-only data may lie just below or above.
const Modules::Module* Modules::module_at(uint64_t address) const {
    const auto holds = [address](const Module& module) {
        return !module.binary->image->code_at(address - module.bias).empty();
    };
    const auto above = modules_.upper_bound(address);
    if (above != modules_.end() && (above->second.start <= address || holds(above->second))) return &above->second;
    return above != modules_.begin() && holds(std::prev(above)->second) ? &std::prev(above)->second : nullptr;
}

decode::Location Modules::locate(uint64_t address) const {
    const Module* module = module_at(address);
    return module != nullptr ? decode::Location{module->binary, address - module->bias, module->bias}
                             : decode::Location{nullptr, address};
}

const disasm::DebuggerView& Modules::view_of(const decode::Binary& binary) const {
    return views_.try_emplace(binary.image.get(), *binary.image).first->second;
}

Bytes Modules::constants_at(uint64_t address) const {
    if (address - invented::code < helper_code().size()) return helper_code().subspan(address - invented::code);
    const decode::Location location = locate(address);
    return location.binary != nullptr ? view_of(*location.binary).constants_at(location.address) : Bytes();
}

const disasm::UnwindRow& Modules::unwind_row(uint64_t address) const {
    const auto known = unwind_rows_.find(address);
    return (known != unwind_rows_.end() ? known : unwind_rows_.emplace(address, find_unwind_row(address)).first)
        ->second;
}

// GDB takes the PLT, and any code that it cannot read, for a stub that has left SP and LR alone.
disasm::UnwindRow Modules::find_unwind_row(uint64_t address) const {
    if (constants_at(address).empty()) return {};
    const decode::Location location = locate(address);
    if (location.binary == nullptr) return helper_row();
    const disasm::DebuggerView& view = view_of(*location.binary);
    if (view.is_in_plt(location.address)) return {};
    return view.unwind_row(location.address).value_or(helper_row());
}

bool Modules::is_signal_return(uint64_t address) const {
    const auto starts_at = [this](uint64_t start) {
        return as_text(constants_at(start)).starts_with(as_text(signal_return_code()));
    };
    return starts_at(address) || starts_at(address - 4);
}

// The program is mapped below its libraries.
const std::vector<LoadedFile>& Modules::files() {
    if (!files_.empty()) return files_;
    std::set<std::pair<const decode::Binary*, uint64_t>> listed;
    std::vector<NamedCode> named_code;
    // GDB exchanges libraries as we ask, but not the program. So programs that had one address pass for libraries.
    if (has_several_programs_) files_.push_back({save("cstrace-program", as_bytes(make_empty_program()))});
    for (const auto& [end, module] : modules_) {
        const disasm::DebuggerView& view = view_of(*module.binary);
        if (view.elf_bytes().empty()) {
            NamedCode& code = named_code.emplace_back(NamedCode{module.start, end});
            for (disasm::Symbol symbol : module.binary->image->symbols()) {
                symbol.address += module.bias;
                if (symbol.address >= code.start && symbol.address < end) code.symbols.push_back(symbol);
            }
        } else if (listed.emplace(module.binary, module.bias).second) {
            const std::string_view name = file_name(module.binary->path);
            const std::string path = view.elf_path().empty() ? save(name, view.elf_bytes()) : view.elf_path();
            files_.push_back({std::filesystem::absolute(path), module.bias, view.dynamic_section() + module.bias,
                              name.starts_with("ld-")});
        }
    }
    // Under a new name each time, or GDB would keep the old one in its place, ahead of the libraries that are new.
    files_.push_back({save("cstrace-helper", as_bytes(make_helper_library(named_code)))});
    return files_;
}

std::string Modules::save(std::string_view name, Bytes bytes) {
    std::string path = fmt::format("{}/{}-{}", folder_.path(), ++files_saved_, name);
    Output out(path);
    out.write(as_text(bytes));
    out.commit();
    return path;
}

std::string Modules::make_search_folder() {
    const auto link = [this](const std::string& name, const std::string& file) {
        const std::filesystem::path path = fmt::format("{}/{}", folder_.path(), name);
        std::filesystem::create_directories(path.parent_path());
        if (!std::filesystem::exists(path)) std::filesystem::create_symlink(std::filesystem::absolute(file), path);
    };
    for (const auto& [end, module] : modules_) {
        const std::string& id = module.binary->image->build_id();
        const std::vector<std::string> debug_files = module.binary->image->debug_files();
        if (debug_files.empty() || id.size() <= 2) continue;
        link(fmt::format(".build-id/{}/{}.debug", id.substr(0, 2), id.substr(2)), debug_files.front());
    }
    for (const LoadedFile& file : files()) {
        if (file.is_dynamic_linker) link("ld-linux-aarch64.so.1", file.path);
    }
    return folder_.path();
}

}  // namespace cstrace::gdbserver
