#include "decode/memory/code_library.h"

#include "base/error.h"
#include "base/mapping_names.h"
#include "decode/memory/names.h"
#include "disasm/apk.h"
#include "disasm/file_facts.h"

namespace cstrace::decode {
namespace {

uint64_t saturated_end(uint64_t start, uint64_t size) { return start + std::min(size, ~start); }

}  // namespace

CodeLibrary::CodeLibrary(const tracefile::Trace& trace, disasm::SearchPaths paths)
    : trace_(trace), names_will_do_(paths.any_machine), finder_(std::move(paths)) {}

Region CodeLibrary::map(const tracefile::Mapping& mapping) {
    const uint64_t end = saturated_end(mapping.start, mapping.size);
    const std::string& id = mapping.build_id.empty() ? mapping.code_hash : mapping.build_id;
    const bool anonymous = is_anonymous_mapping(mapping.path) && id.empty();
    if (const LoadedCode* saved = anonymous ? anonymous_memory_of(mapping.pid) : nullptr)
        return {mapping.start, end, saved};
    const uint64_t origin = anonymous ? 0 : mapping.kernel ? mapping.start : mapping.start - mapping.file_offset;
    const LoadedCode*& code = mapped_[{mapping.path, id, origin}];
    if (code == nullptr) {
        code = &loaded_.emplace_back([this, &mapping] { return find(mapping); },
                                     anonymous ? LoadedCode::Kind::anonymous : LoadedCode::Kind::file);
    }
    return {mapping.start, end, code};
}

Region CodeLibrary::map(const tracefile::GeneratedCode& code) {
    using Source = tracefile::GeneratedCode::Source;
    const uint64_t end = saturated_end(code.start, code.size);
    const auto kind = code.source == Source::observed ? LoadedCode::Kind::file : LoadedCode::Kind::declared;
    if (code.bytes.empty() || code.source == Source::contested) return {code.start, end, without_bytes(code, kind)};

    GeneratedBinary*& generated = generated_by_pid_[code.pid];
    std::optional<uint64_t> bias =
        generated != nullptr ? generated->add(code.start, code.bytes, code.function) : std::nullopt;
    if (!bias) {
        generated = &generated_.emplace_back(code.pid == tracefile::kernel_pid ? patched_kernel_name : jit_name,
                                             functions_of(code.pid));
        bias = generated->add(code.start, code.bytes, code.function);
    }
    if (!bias) return {code.start, end, without_bytes(code, kind)};
    const LoadedCode*& loaded = versions_[{generated, *bias, kind}];
    if (loaded == nullptr) {
        loaded = load_generated(*generated, *bias, kind,
                                {.absence = {GapCause::missing_code, generated->name(), "the saved code ends there"}});
    }
    return {code.start, end, loaded};
}

const LoadedCode* CodeLibrary::without_bytes(const tracefile::GeneratedCode& code, LoadedCode::Kind kind) {
    if (code.source == tracefile::GeneratedCode::Source::contested) {
        return absent({GapCause::ambiguous_mapping, jit_name,
                       "the jitdump has several functions at one address, and its times cannot be compared with the "
                       "recording's; record with cstrace"},
                      kind);
    }
    if (code.pid == tracefile::kernel_pid && code.function) {
        return absent({GapCause::missing_code, functions_of(code.pid)[*code.function].name,
                       "the kernel made this code at run time, and recorded only its name"},
                      LoadedCode::Kind::anonymous);
    }
    return absent({GapCause::missing_code, jit_name, "the recording ends before it holds this generated code"}, kind);
}

// Null if the recording has nothing of that process's anonymous memory.
const LoadedCode* CodeLibrary::anonymous_memory_of(int32_t pid) {
    const auto process = trace_.jit_processes.find(pid);
    if (process == trace_.jit_processes.end() || (process->second.saved_memory.empty() && !names_will_do_))
        return nullptr;
    const LoadedCode*& code = anonymous_by_pid_[pid];
    if (code != nullptr) return code;
    GeneratedBinary& generated =
        generated_.emplace_back(names_will_do_ ? jit_name : saved_memory_name, functions_of(pid));
    if (names_will_do_) generated.add_names_alone();
    for (const tracefile::SavedMemory& memory : process->second.saved_memory) generated.add(memory.start, memory.bytes);
    const Binary facts{
        .absence = {GapCause::missing_code, saved_memory_name,
                    "the recorder found no code there when it copied the process's memory"},
        .caveat = Gap{GapCause::unverified_code, saved_memory_name,
                      "generated code was copied from memory at another time than it ran, and may have changed"}};
    return code = load_generated(generated, 0, LoadedCode::Kind::anonymous, facts);
}

// `facts` has the fields of the Binary that do not come from `generated`.
const LoadedCode* CodeLibrary::load_generated(GeneratedBinary& generated, uint64_t bias, LoadedCode::Kind kind,
                                              const Binary& facts) {
    const auto find = [this, &generated, bias, facts] {
        const std::lock_guard lock(mutex_);
        Binary binary = facts;
        binary.path = generated.name();
        binary.image = generated.image();
        binary.build_id = binary.image->build_id();
        return Location{intern(binary), 0, bias};
    };
    return &loaded_.emplace_back(find, kind);
}

std::span<const tracefile::JitFunction> CodeLibrary::functions_of(int32_t pid) const {
    const auto process = trace_.jit_processes.find(pid);
    return process == trace_.jit_processes.end() ? std::span<const tracefile::JitFunction>()
                                                 : process->second.functions;
}

Location CodeLibrary::find(const tracefile::Mapping& mapping) {
    const std::lock_guard lock(mutex_);
    const disasm::FoundCode found = finder_.find({mapping.path, mapping.build_id, mapping.kernel, mapping.start,
                                                  mapping.size, mapping.file_offset, mapping.code_hash});
    Binary binary{mapping.path.starts_with(kernel_mapping_name) ? std::string(kernel_mapping_name) : mapping.path,
                  mapping.build_id};
    if (!found.member.empty()) binary.path += std::string(disasm::apk_separator) + found.member;
    binary.image = found.image;
    if (found.image) {
        binary.build_id = found.image->build_id();
        binary.absence = {GapCause::wrong_code, binary.path, "the trace goes where this file has no code"};
    } else {
        binary.absence = {found.other_build ? GapCause::wrong_code : GapCause::missing_code, binary.path,
                          found.problem};
        if (!binary.build_id.empty() && found.problem.find(binary.build_id.substr(0, 16)) == std::string::npos) {
            binary.absence.explanation += fmt::format(" (build ID {})", binary.build_id);
        }
    }
    return {intern(binary), 0, found.image ? found.bias : 0};
}

std::vector<Region> CodeLibrary::load(const tracefile::Dump& dump, std::vector<Gap>& problems) {
    const auto [entry, added] = dumps_.try_emplace({dump.path, dump.address, dump.offset, dump.length});
    std::vector<Region>& regions = entry->second;
    if (!added) return regions;
    std::shared_ptr<const disasm::Image> image;
    const std::string& name = dump.name.empty() ? dump.path : dump.name;
    uint64_t bias = 0;
    try {
        const std::string path = finder_.find_dump(dump.path);
        if (dump.offset || dump.length || !disasm::Image::is_elf(path)) {
            image = disasm::Image::open_dump(path, dump.address, dump.offset.value_or(0), dump.length);
        } else {
            image = disasm::Image::open_elf(path);
            const bool moved = !dump.address_is_bias && dump.address != 0 && !image->segments().empty();
            bias = moved ? dump.address - image->segments().front().address : dump.address;
        }
    } catch (const Error& error) {
        problems.push_back({GapCause::missing_code, name, error.what()});
        return regions;
    }
    const Binary binary{name, image->build_id(), image, {GapCause::missing_code, name, "the dump ends there"}};
    const LoadedCode& code = loaded_.emplace_back([this, binary, bias] {
        const std::lock_guard lock(mutex_);
        return Location{intern(binary), 0, bias};
    });
    for (const disasm::Segment& segment : image->segments()) {
        const uint64_t start = segment.address + bias;
        regions.push_back({start, saturated_end(start, segment.bytes.size()), &code});
    }
    return regions;
}

const LoadedCode* CodeLibrary::absent(const Gap& why, LoadedCode::Kind kind) {
    const LoadedCode*& code = absent_[{why, kind}];
    if (code != nullptr) return code;
    const Binary* binary = &placeholders_.emplace_back(Binary{.path = why.detail, .absence = why});
    return code = &loaded_.emplace_back([binary] { return Location{binary}; }, kind);
}

const Binary* CodeLibrary::intern(const Binary& binary) {
    const auto [entry, is_new] =
        binaries_.try_emplace({binary.path, binary.build_id, binary.image.get(), binary.absence}, binary);
    if (is_new && binary.image) entry->second.code_hash = disasm::code_id_of(*binary.image).code_hash;
    return &entry->second;
}

std::vector<const Binary*> CodeLibrary::binaries_reached() const {
    const std::lock_guard lock(mutex_);
    std::vector<const Binary*> reached;
    reached.reserve(binaries_.size());
    for (const auto& [key, binary] : binaries_) reached.push_back(&binary);
    return reached;
}

}  // namespace cstrace::decode
