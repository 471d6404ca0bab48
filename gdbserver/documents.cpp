#include "gdbserver/documents.h"

#include <elf.h>
#include <fmt/format.h>

#include <pugixml.hpp>
#include <sstream>

#include "base/byte_writer.h"
#include "base/text.h"
#include "base/utf8.h"

namespace cstrace::gdbserver {
namespace {

void set_text(pugi::xml_node node, const char* name, std::string_view value) {
    node.append_attribute(name).set_value(std::string(value).c_str());
}

void describe_target(pugi::xml_node root) {
    root.append_child("architecture").text().set("aarch64");
    root.append_child("osabi").text().set("GNU/Linux");
    pugi::xml_node feature;
    for (const RegisterDescription& each : register_descriptions()) {
        if (feature.attribute("name").value() != each.feature) {
            feature = root.append_child("feature");
            set_text(feature, "name", each.feature);
        }
        const pugi::xml_node node = feature.append_child("reg");
        set_text(node, "name", each.name);
        set_text(node, "bitsize", std::to_string(8 * each.size));
        set_text(node, "type", each.type);
    }
}

void list_libraries(pugi::xml_node root, std::span<const LoadedFile> files) {
    set_text(root, "version", "1.0");
    for (size_t index = 1; index < files.size(); ++index) {
        const pugi::xml_node node = root.append_child("library");
        set_text(node, "name", files[index].path);
        set_text(node, "lm", fmt::format("{:#x}", index));  // GDB needs a link map's address, but does not read it
        set_text(node, "l_addr", fmt::format("{:#x}", files[index].bias));
        set_text(node, "l_ld", fmt::format("{:#x}", files[index].dynamic_section));
        set_text(node, "lmid", "0x0");
    }
}

void list_threads(pugi::xml_node root, std::span<const Target::Thread> threads) {
    for (const Target::Thread& thread : threads) {
        const pugi::xml_node node = root.append_child("thread");
        set_text(node, "id", fmt::format("{:x}", thread.id));
        set_text(node, "name", valid_utf8(printable(thread.name)));
    }
}

// With the dynamic linker's address, GDB can step through the binding of a symbol.
std::string auxiliary_vector(std::span<const LoadedFile> files) {
    ByteWriter vector;
    for (const LoadedFile& file : files) {
        if (file.is_dynamic_linker) vector.put(uint64_t{AT_BASE}, file.bias);
    }
    return std::string(as_text(vector.put(uint64_t{AT_NULL}, uint64_t{0}).bytes()));
}

}  // namespace

// GDB accepts no AArch64 target that has fewer.
const std::vector<RegisterDescription>& register_descriptions() {
    static const std::vector<RegisterDescription> all = [] {
        constexpr std::string_view core = "org.gnu.gdb.aarch64.core", fpu = "org.gnu.gdb.aarch64.fpu";
        std::vector<RegisterDescription> list;
        for (int number = 0; number <= 30; ++number) list.push_back({fmt::format("x{}", number), 8, "int", core});
        list.insert(list.end(), {{"sp", 8, "data_ptr", core}, {"pc", 8, "code_ptr", core}, {"cpsr", 4, "int", core}});
        for (int number = 0; number <= 31; ++number) list.push_back({fmt::format("v{}", number), 16, "uint128", fpu});
        list.insert(list.end(), {{"fpsr", 4, "int", fpu}, {"fpcr", 4, "int", fpu}});
        return list;
    }();
    return all;
}

std::optional<std::string> make_document(Target& target, std::string_view object) {
    if (object == "exec-file") return target.modules().files().front().path;
    if (object == "auxv") return auxiliary_vector(target.modules().files());
    pugi::xml_document document;
    if (object == "features") {
        describe_target(document.append_child("target"));
    } else if (object == "libraries-svr4") {
        list_libraries(document.append_child("library-list-svr4"), target.modules().files());
    } else if (object == "threads") {
        list_threads(document.append_child("threads"), target.threads());
    } else {
        return std::nullopt;
    }
    std::ostringstream text;
    document.save(text, "");
    return text.str();
}

}  // namespace cstrace::gdbserver
