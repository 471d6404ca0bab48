// Kernels, modules and odd symbol tables, assembled here by the cross toolchain.
#include "disasm/code_finder.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/files.h"
#include "disasm/file_facts.h"

namespace cstrace::disasm {
namespace {

using testing::HasSubstr;

class AssembledCode : public testing::Test {
protected:
    void SetUp() override {
        folder_ = testing::TempDir() + "cstrace-XXXXXX";
        ASSERT_NE(::mkdtemp(folder_.data()), nullptr);
        if (std::system("aarch64-linux-gnu-gcc --version >/dev/null 2>&1") == 0) return;
        ASSERT_EQ(std::getenv("CI"), nullptr) << "aarch64-linux-gnu-gcc is not installed";
        GTEST_SKIP() << "aarch64-linux-gnu-gcc is not installed";
    }
    void TearDown() override { std::filesystem::remove_all(folder_); }

    std::string write(const std::string& name, const std::string& text) {
        std::ofstream(folder_ + "/" + name) << text;
        return folder_ + "/" + name;
    }
    std::string assemble(const std::string& name, const std::string& flags, const std::string& source) {
        std::string path = folder_ + "/" + name;
        const std::string command = fmt::format("aarch64-linux-gnu-gcc -g -nostdlib -static {} -o '{}' '{}'", flags,
                                                path, write(name + ".s", source));
        EXPECT_EQ(std::system(command.c_str()), 0);
        return path;
    }
    static std::string name_at(const FoundCode& found, uint64_t runtime_address) {
        const Symbol* symbol = found.image->symbol_at(runtime_address - found.bias);
        return symbol != nullptr ? std::string(symbol->name) : "";
    }
    static uint32_t word_at(const FoundCode& found, uint64_t runtime_address) {
        const Bytes code = found.image->code_at(runtime_address - found.bias);
        return code.empty() ? 0 : load<uint32_t>(code.data());
    }

    std::string folder_;
};

constexpr uint64_t linked_text = 0xffff800008000000;
constexpr uint64_t running_text = 0xffffa12340000000;
constexpr uint32_t nop_word = 0xd503201f;
constexpr uint32_t yield_word = 0xd503203f;
const MappedCode kernel_mapping{"[kernel.kallsyms]_text", "", true, running_text, 0x1000, running_text};

std::string linked_at(uint64_t address) { return fmt::format("-Wl,-Ttext={0:#x},-e,{0:#x}", address); }

TEST_F(AssembledCode, AKernelIsMovedToWhereItRan) {
    CodeFinder finder({.vmlinux = assemble("vmlinux", linked_at(linked_text), "_text: nop\nschedule: nop\nret\n")});
    const FoundCode found = finder.find(kernel_mapping);
    ASSERT_TRUE(found.image) << found.problem;
    EXPECT_EQ(found.bias, running_text - linked_text);
    EXPECT_EQ(name_at(found, running_text + 8), "schedule");
}

TEST_F(AssembledCode, SavedKernelTextWinsAndVmlinuxLendsItsLines) {
    assemble("kcore", linked_at(running_text), "nop\nyield\nret\nret\n");
    write("kallsyms",
          "ffffa12340000000 T _text\nffffa12340000004 t $x\nffffa12340000004 T schedule\nffffa1234000000c t "
          "probe\t[dm_mod]\n");
    CodeFinder alone({.kcore_directory = folder_});
    const FoundCode saved = alone.find(kernel_mapping);
    ASSERT_TRUE(saved.image) << saved.problem;
    EXPECT_EQ(name_at(saved, running_text + 8), "schedule");
    const FoundCode module = alone.find({"/lib/modules/dm-mod.ko.xz", "", true, running_text + 12, 4});
    ASSERT_TRUE(module.image) << module.problem;
    EXPECT_EQ(name_at(module, running_text + 12), "probe");

    CodeFinder both({.vmlinux = assemble("vmlinux", linked_at(linked_text), "_text: nop\nschedule: nop\nret\n"),
                     .kcore_directory = folder_});
    const FoundCode found = both.find(kernel_mapping);
    EXPECT_EQ(word_at(found, running_text + 4), yield_word);
    EXPECT_EQ(found.image->line_at(running_text + 4 - found.bias).value_or(SourceLine()).line, 2);
}

TEST_F(AssembledCode, AModuleIsLaidOutAndRelocatedAsByTheLoader) {
    assemble("probe.ko", "-c",
             ".text\nfirst: bl second\nbl printk\n"
             ".section .init.text,\"ax\"\nstart: yield\n"
             ".section .text.unlikely,\"ax\"\n.balign 16\nsecond: nop\n");
    CodeFinder finder({.symfs = {folder_}});
    const FoundCode found = finder.find({"[probe]", "", true, running_text, 0x4000});
    ASSERT_TRUE(found.image) << found.problem;
    EXPECT_EQ(name_at(found, running_text + 16), "second");
    EXPECT_EQ(word_at(found, running_text + 16), nop_word);
    EXPECT_EQ(found.image->line_at(running_text + 16 - found.bias).value_or(SourceLine()).line, 8);
    const auto target_from = [&](uint64_t address) { return a64::classify(word_at(found, address), address).target; };
    EXPECT_EQ(target_from(running_text), running_text + 16);
    EXPECT_EQ(word_at(found, target_from(running_text + 4)), 0)
        << "a call into the kernel must lead to no code of the module";
}

TEST_F(AssembledCode, SymbolsDoNotOverlapAndHaveTheirEverydayNames) {
    const std::string path =
        assemble("app", linked_at(0x10000),
                 ".globl __libc_read\n.weak read\n.type __libc_read,%function\n.type read,%function\n"
                 "__libc_read:\nread: nop\nlabel: nop\n.size read,8\n.size __libc_read,8\n"
                 "sizeless: nop\nnop\n.type last,%function\nlast: ret\n.size last,4\nnop\n");
    const auto image = Image::open_elf(path);
    std::vector<std::string> found;
    for (const Symbol& symbol : image->symbols()) found.push_back(fmt::format("{} {}", symbol.name, symbol.size));
    EXPECT_THAT(found, testing::ElementsAre("read 8", "sizeless 8", "last 4"));

    const std::vector<FileRange> ranges = function_file_ranges(path, "__libc_read");
    ASSERT_EQ(ranges.size(), 1);
    EXPECT_EQ(ranges[0].size, 8);
    EXPECT_EQ(load<uint32_t>(&MappedFile(path).bytes()[ranges[0].offset + 16]), 0xd65f03c0);
}

TEST(CodeFinder, SaysWhyThereIsNoFile) {
    CodeFinder finder({});
    EXPECT_THAT(finder.find({"[vdso]"}).problem, HasSubstr("this machine's is another"));
    EXPECT_THAT(finder.find({"//anon"}).problem, HasSubstr("made at run time"));
    EXPECT_THAT(finder.find({"/absent/app", "0123456789abcdef"}).problem, HasSubstr("0123456789abcdef"));
}

TEST(BuildId, PaddingAndCuttingDoNotMatter) {
    const std::string sha256(64, 'a');
    EXPECT_TRUE(same_build_id("0c9a20bf", "0c9a20bf00000000"));
    EXPECT_TRUE(same_build_id(sha256, sha256.substr(0, 40)));
    EXPECT_FALSE(same_build_id("0c9a20bf", "0c9a20bf00000001"));
    EXPECT_FALSE(same_build_id("", "0000"));
}

}  // namespace
}  // namespace cstrace::disasm
