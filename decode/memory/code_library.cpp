#include "decode/memory/code_library.h"

#include "base/error.h"
#include "base/mapping_names.h"

namespace cstrace::decode {
namespace {

uint64_t saturated_end(uint64_t start, uint64_t size) { return start + std::min(size, ~start); }

}  // namespace

Region CodeLibrary::map(const tracefile::Mapping& mapping) {
    const bool anonymous = is_anonymous_mapping(mapping.path);
    const uint64_t origin = anonymous ? 0 : mapping.kernel ? mapping.start : mapping.start - mapping.file_offset;
    const LoadedCode*& code = mapped_[{mapping.path, mapping.build_id, origin}];
    if (code == nullptr) {
        const disasm::MappedCode wanted{.path = mapping.path,
                                        .build_id = mapping.build_id,
                                        .kernel = mapping.kernel,
                                        .start = mapping.start,
                                        .size = mapping.size,
                                        .file_offset = mapping.file_offset};
        code = &loaded_.emplace_back([this, wanted] { return find(wanted); });
    }
    return {mapping.start, saturated_end(mapping.start, mapping.size), code};
}

Location CodeLibrary::find(const disasm::MappedCode& mapping) {
    const std::lock_guard lock(mutex_);
    const disasm::FoundCode found = finder_.find(mapping);
    Binary binary{mapping.path.starts_with(kernel_mapping_name) ? std::string(kernel_mapping_name) : mapping.path,
                  mapping.build_id};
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

const LoadedCode* CodeLibrary::absent(const Gap& why) {
    const Binary* binary = &placeholders_.emplace_back(Binary{.path = why.detail, .absence = why});
    return &loaded_.emplace_back([binary] { return Location{binary}; });
}

const Binary* CodeLibrary::intern(const Binary& binary) {
    const std::tuple key{binary.path, binary.build_id, binary.image.get(), binary.absence};
    return &binaries_.try_emplace(key, binary).first->second;
}

std::vector<const Binary*> CodeLibrary::binaries_reached() const {
    const std::lock_guard lock(mutex_);
    std::vector<const Binary*> reached;
    reached.reserve(binaries_.size());
    for (const auto& [key, binary] : binaries_) reached.push_back(&binary);
    return reached;
}

}  // namespace cstrace::decode
