#include "disasm/dwarf/line_table.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "disasm/dwarf/encoding.h"

namespace cstrace::disasm {
namespace {

using dwarf::read_c_string;
using dwarf::read_leb128;

constexpr std::string_view line_table_name = "a DWARF line table";

std::string_view c_string_at(Bytes section, uint64_t offset) {
    ByteReader reader(section, "a DWARF string table");
    reader.skip(offset);
    return read_c_string(reader);
}

std::string joined_path(std::string_view directory, std::string_view name) {
    std::string path =
        name.starts_with('/') || directory.empty() ? std::string(name) : fmt::format("{}/{}", directory, name);
    const bool is_normal = path.find("./") == std::string::npos && path.find("//") == std::string::npos;
    return is_normal ? path : std::filesystem::path(path).lexically_normal().string();
}

class LineProgram {
public:
    LineProgram(const LineSections& sections, uint64_t offset, std::string_view directory)
        : sections_(sections), program_(sections.lines, line_table_name) {
        program_.skip(offset);
        uint64_t length = program_.read<uint32_t>();
        is_64_bit_ = length == 0xffffffff;
        if (is_64_bit_) length = program_.read<uint64_t>();
        program_ = ByteReader(program_.take(length), line_table_name);

        const auto version = program_.read<uint16_t>();
        if (version < 2 || version > 5) fail("DWARF line tables of version {} are not supported", version);
        if (version == 5) program_.skip(2);  // sizes of addresses and segment selectors
        ByteReader header(program_.take(read_offset(program_)), line_table_name);
        instruction_size_ = header.read<uint8_t>();
        if (version >= 4) header.skip(1);  // operations in an instruction
        starts_as_statement_ = header.read<uint8_t>() != 0;
        line_base_ = header.read<int8_t>();
        line_range_ = header.read<uint8_t>();
        opcode_base_ = header.read<uint8_t>();
        if (line_range_ == 0 || opcode_base_ == 0) fail("{} is damaged", line_table_name);
        operand_counts_ = header.take(opcode_base_ - 1);
        if (version == 5) {
            read_files(header, directory);
        } else {
            read_old_files(header, directory);
        }
    }

    LineTable run(const SequenceFilter& keeps) {
        while (keeps && program_.remaining() > 0) {
            const size_t first = table_.rows.size();
            const bool ended = run_sequence();
            if (!ended || (first < table_.rows.size() && !keeps(std::span(table_.rows).subspan(first))))
                table_.rows.resize(first);
        }
        if (!std::ranges::is_sorted(table_.rows, {}, &LineRow::address)) {
            std::ranges::stable_sort(table_.rows, {}, &LineRow::address);
        }
        return std::move(table_);
    }

private:
    struct Entry {
        std::string_view path;
        uint64_t directory = 0;
    };

    uint64_t read_offset(ByteReader& reader) const {
        return is_64_bit_ ? reader.read<uint64_t>() : reader.read<uint32_t>();
    }

    void read_field(ByteReader& header, uint64_t content, uint64_t form, Entry& entry) const {
        std::string_view text;
        uint64_t number = 0;
        switch (form) {
        case DW_FORM_string: text = read_c_string(header); break;
        case DW_FORM_line_strp: text = c_string_at(sections_.line_strings, read_offset(header)); break;
        case DW_FORM_strp: text = c_string_at(sections_.strings, read_offset(header)); break;
        case DW_FORM_udata: number = read_leb128(header); break;
        case DW_FORM_data1: number = header.read<uint8_t>(); break;
        case DW_FORM_data2: number = header.read<uint16_t>(); break;
        case DW_FORM_data4: number = header.read<uint32_t>(); break;
        case DW_FORM_data8: number = header.read<uint64_t>(); break;
        case DW_FORM_data16: header.skip(16); break;
        case DW_FORM_block: header.skip(read_leb128(header)); break;
        default: fail("{} uses form {:#x}, which is not supported", line_table_name, form);
        }
        if (content == DW_LNCT_path) entry.path = text;
        if (content == DW_LNCT_directory_index) entry.directory = number;
    }

    std::vector<Entry> read_entries(ByteReader& header) const {
        std::vector<std::pair<uint64_t, uint64_t>> fields(header.read<uint8_t>());
        for (auto& [content, form] : fields) {
            content = read_leb128(header);
            form = read_leb128(header);
        }
        std::vector<Entry> entries(std::min(read_leb128(header), uint64_t{header.remaining()}));
        for (Entry& entry : entries) {
            for (const auto& [content, form] : fields) read_field(header, content, form, entry);
        }
        return entries;
    }

    void add_file(const std::vector<std::string>& directories, const Entry& file) {
        table_.files.push_back(
            joined_path(file.directory < directories.size() ? directories[file.directory] : "", file.path));
    }

    void read_files(ByteReader& header, std::string_view compilation_directory) {
        std::vector<std::string> directories;
        for (const Entry& entry : read_entries(header)) {
            // The first is the compilation directory itself, which is relative after -fdebug-prefix-map=DIR=.
            const bool is_first =
                directories.empty() && (entry.path == compilation_directory || compilation_directory.empty());
            directories.push_back(joined_path(is_first ? "" : compilation_directory, entry.path));
        }
        for (const Entry& file : read_entries(header)) add_file(directories, file);
    }

    void read_old_files(ByteReader& header, std::string_view compilation_directory) {
        std::vector<std::string> directories{std::string(compilation_directory)};
        for (std::string_view name; !(name = read_c_string(header)).empty();) {
            directories.push_back(joined_path(compilation_directory, name));
        }
        table_.files.emplace_back();  // these versions count from 1
        for (std::string_view name; !(name = read_c_string(header)).empty();) {
            add_file(directories, {name, read_leb128(header)});
            read_leb128(header);  // time
            read_leb128(header);  // size
        }
    }

    // Returns false if the program ends before the sequence does.
    bool run_sequence() {
        std::vector<LineRow>& rows = table_.rows;
        const size_t first = rows.size();
        LineRow row{.line = 1, .file = 1, .is_statement = starts_as_statement_};
        const auto close_row = [&] {
            if (rows.size() > first && row.address > rows.back().address)
                rows.back().size = row.address - rows.back().address;
        };
        const auto add_row = [&] {
            close_row();
            rows.push_back(row);
            if (row.file >= table_.files.size()) rows.back().line = 0;
            row.discriminator = 0;
            row.ends_prologue = false;
        };
        while (program_.remaining() > 0) {
            const auto opcode = program_.read<uint8_t>();
            if (opcode >= opcode_base_) {
                row.address += (opcode - opcode_base_) / line_range_ * instruction_size_;
                row.line += line_base_ + (opcode - opcode_base_) % line_range_;
                add_row();
            } else if (opcode == DW_LNS_copy) {
                add_row();
            } else if (opcode != 0) {
                run_standard_opcode(opcode, row);
            } else if (run_extended_opcode(row) == DW_LNE_end_sequence) {
                close_row();
                // Rows at the very end describe no code, and the address may be that of another function.
                while (rows.size() > first && rows.back().size == 0) rows.pop_back();
                return true;
            }
        }
        return false;
    }

    void run_standard_opcode(uint8_t opcode, LineRow& row) {
        switch (opcode) {
        case DW_LNS_advance_pc: row.address += read_leb128(program_) * instruction_size_; break;
        case DW_LNS_advance_line: row.line += read_leb128(program_, true); break;
        case DW_LNS_set_file: row.file = read_leb128(program_); break;
        case DW_LNS_set_column: row.column = read_leb128(program_); break;
        case DW_LNS_set_prologue_end: row.ends_prologue = true; break;
        case DW_LNS_negate_stmt: row.is_statement = !row.is_statement; break;
        case DW_LNS_const_add_pc: row.address += (255 - opcode_base_) / line_range_ * instruction_size_; break;
        case DW_LNS_fixed_advance_pc: row.address += program_.read<uint16_t>(); break;
        default:
            for (int operand = 0; operand < operand_counts_[opcode - 1]; ++operand) read_leb128(program_);
        }
    }

    uint8_t run_extended_opcode(LineRow& row) {
        ByteReader operation(program_.take(read_leb128(program_)), line_table_name);
        if (operation.remaining() == 0) return 0;
        const auto opcode = operation.read<uint8_t>();
        if (opcode == DW_LNE_set_address) {
            row.address = operation.remaining() == 4 ? operation.read<uint32_t>() : operation.read<uint64_t>();
        }
        if (opcode == DW_LNE_set_discriminator) row.discriminator = read_leb128(operation);
        return opcode;
    }

    const LineSections& sections_;
    ByteReader program_;
    bool is_64_bit_ = false;
    bool starts_as_statement_ = true;
    uint8_t instruction_size_ = 1;
    int8_t line_base_ = 0;
    uint8_t line_range_ = 1;
    uint8_t opcode_base_ = 1;
    Bytes operand_counts_;
    LineTable table_;
};

}  // namespace

LineTable read_line_table(const LineSections& sections, uint64_t offset, std::string_view compilation_directory,
                          const SequenceFilter& keeps) {
    return LineProgram(sections, offset, compilation_directory).run(keeps);
}

}  // namespace cstrace::disasm
