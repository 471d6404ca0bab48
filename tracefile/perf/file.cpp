#include "tracefile/perf/file.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/page_releaser.h"
#include "tracefile/input_limits.h"
#include "tracefile/perf/format.h"

namespace cstrace::tracefile {
namespace {

constexpr std::string_view big_endian_magic = "2ELIFREP";
constexpr std::string_view file_was_cut = "the file was cut short";
constexpr std::string_view record_is_damaged = "a record is damaged, and those after it cannot be found";

std::optional<Bytes> section_in(Bytes file, perf::Section section) {
    if (section.offset > file.size() || section.size > file.size() - section.offset) return std::nullopt;
    return file.subspan(section.offset, section.size);
}

}  // namespace

bool PerfFile::recognises(Bytes bytes) {
    return as_text(bytes).starts_with(perf::magic) || as_text(bytes).starts_with(big_endian_magic);
}

PerfFile::PerfFile(const MappedFile& file, std::string path)
    : file_(file), path_(std::move(path)), record_name_("a record in " + path_) {
    if (as_text(file.bytes()).starts_with(big_endian_magic)) {
        fail("{} was recorded on a big-endian machine, which cstrace does not support", path_);
    }
    pipe_ = file.bytes().size() >= perf::pipe_header_size &&
            load<uint64_t>(file.bytes().data() + perf::magic.size()) == perf::pipe_header_size;
    if (pipe_) {
        data_ = file.bytes().subspan(perf::pipe_header_size);
    } else {
        read_header();
    }
}

void PerfFile::read_header() {
    const Bytes file = file_.bytes();
    const std::string what = "the header of " + path_;
    const auto header = ByteReader(file, what).read<perf::FileHeader>();
    const std::optional<Bytes> attrs = section_in(file, header.attrs);
    if (!attrs || header.data.offset > file.size()) fail("{} is cut short or damaged: copy the file again", what);
    if (header.attr_size < PERF_ATTR_SIZE_VER0 + sizeof(perf::Section) || attrs->size() < header.attr_size) {
        fail("{} is damaged: it describes no event", what);
    }
    uint64_t id_bytes = 0;
    for (ByteReader in(*attrs, what); in.remaining() >= header.attr_size;) {
        const Bytes attr = in.take(header.attr_size - sizeof(perf::Section));
        const std::optional<Bytes> ids = section_in(file, in.read<perf::Section>());
        id_bytes += ids.value_or(Bytes()).size();
        if (!ids || id_bytes > file.size())
            fail("{} is cut short or damaged: an event's IDs lie outside the file", what);
        add_event(attr, *ids);
    }
    if (header.attrs.offset > sizeof header) preamble_ = file.first(header.attrs.offset).subspan(sizeof header);

    data_ = file.subspan(header.data.offset);
    if (header.data.size == 0) {
        ends_early("the recorder did not finish: it was killed, or the disk was full");
    } else if (header.data.size > data_.size()) {
        ends_early(file_was_cut);
    } else {
        data_ = data_.first(header.data.size);
        read_features(header.features, header.data.offset + header.data.size);
    }
}

void PerfFile::add_event(Bytes attr, Bytes ids) {
    if (events_.size() == limit::events) fail("{} is refused: it has more than {} events", path_, limit::events);
    std::memcpy(&events_.emplace_back(), attr.data(), std::min(attr.size(), sizeof(perf_event_attr)));
    for (; ids.size() >= sizeof(uint64_t); ids = ids.subspan(sizeof(uint64_t))) {
        owners_[load<uint64_t>(ids.data())].event = events_.size() - 1;
    }
}

void PerfFile::read_features(const std::array<uint64_t, 4>& bits, uint64_t table_offset) {
    const Bytes file = file_.bytes();
    for (unsigned bit = 0; bit < perf::feature::count; ++bit) {
        if ((bits[bit / 64] >> bit % 64 & 1) == 0) continue;
        const std::optional<Bytes> entry = section_in(file, {table_offset, sizeof(perf::Section)});
        const std::optional<Bytes> section =
            entry ? section_in(file, load<perf::Section>(entry->data())) : std::nullopt;
        if (section) {
            features_[bit] = *section;
        } else {
            ends_early(file_was_cut);
        }
        table_offset += sizeof(perf::Section);
    }
}

size_t PerfFile::parse_record(Bytes bytes, PerfRecord& record) {
    if (bytes.size() < sizeof(perf_event_header)) return 0;
    const auto header = load<perf_event_header>(bytes.data());
    size_t size = header.size;
    if (header.type >= perf::record::first_simpleperf_type) size |= size_t{header.misc} << 16;
    const size_t least = header.type == perf::record::auxtrace       ? sizeof(perf::Auxtrace)
                         : header.type == perf::record::tracing_data ? sizeof(uint32_t)
                                                                     : 0;
    if (size < sizeof header + least) {
        ends_early(record_is_damaged);
        stopped_ = true;
        return 0;
    }
    if (size > bytes.size()) return 0;
    record = {header.type, header.misc, bytes.first(size).subspan(sizeof header)};
    if (least == 0) return size;

    const uint8_t* field = record.body.data();
    const uint64_t wanted = header.type == perf::record::auxtrace ? load<uint64_t>(field) : load<uint32_t>(field);
    if (wanted > bytes.size() - size) ends_early(file_was_cut);
    record.payload = bytes.subspan(size, std::min<uint64_t>(wanted, bytes.size() - size));
    return size + record.payload.size();
}

void PerfFile::read_records(const Visitor& visit) {
    // `simpleperf record -a` describes the processes that exist on another thread, and stores those records apart.
    read_section(feature(perf::feature::simpleperf_initial_mappings).value_or(Bytes()), visit);
    read_section(data_, visit);
}

void PerfFile::read_section(Bytes records, const Visitor& visit) {
    PageReleaser pages(file_);
    for (Bytes rest = records; !rest.empty() && !stopped_;) {
        PerfRecord record;
        const size_t size = parse_record(rest, record);
        if (size == 0) {
            ends_early(file_was_cut);
            break;
        }
        dispatch(record, visit);
        pages.touched(rest.first(sizeof(perf_event_header)));
        rest = rest.subspan(size);
    }
    if (!unpacked_.empty()) ends_early(file_was_cut);
}

void PerfFile::dispatch(const PerfRecord& record, const Visitor& visit) {
    ByteReader in(record.body, record_name_);
    switch (record.type) {
    case perf::record::attr: {
        const auto size = ByteReader(in).read<std::array<uint32_t, 2>>()[1];
        const Bytes attr = in.take(std::max<uint32_t>(size, PERF_ATTR_SIZE_VER0));
        add_event(attr, in.rest());
        break;
    }
    case perf::record::feature: {
        const auto bit = in.read<uint64_t>();
        if (bit < perf::feature::count) features_[bit] = in.rest();
        break;
    }
    case perf::record::id_index: read_id_index(record.body); break;
    case perf::record::compressed: unpack(record.body, visit); break;
    case perf::record::compressed2: unpack(in.take(in.read<uint64_t>()), visit); break;
    default: visit(record);
    }
}

// Only the kernel's own records are ever compressed.
void PerfFile::unpack(Bytes piece, const Visitor& visit) {
    if (!compressed_) compressed_.emplace(path_, file_.bytes().size());
    compressed_->feed(piece);
    for (;;) {
        const std::optional<Bytes> block = compressed_->next();
        if (block && block->empty()) return;
        // No kernel record is as long as that, and a damaged size must not make the buffer grow.
        if (!block || stopped_ || unpacked_.size() > UINT16_MAX) break;
        Bytes rest = as_bytes(unpacked_.append(as_text(*block)));
        PerfRecord record;
        while (const size_t size = parse_record(rest, record)) {
            if (record.type < perf::record::first_user_type) visit(record);
            rest = rest.subspan(size);
        }
        unpacked_.erase(0, unpacked_.size() - rest.size());
    }
    ends_early("the compressed records are damaged");
    stopped_ = true;
}

// The only place that gives the CPU of an event without PERF_SAMPLE_CPU.
void PerfFile::read_id_index(Bytes body) {
    ByteReader in(body, record_name_);
    for (auto count = in.read<uint64_t>(); count > 0; --count) {
        const auto [id, index, cpu, tid] = in.read<std::array<uint64_t, 4>>();
        if (cpu < limit::cpus) owners_[id].cpu = static_cast<int32_t>(cpu);
    }
}

const perf_event_attr& PerfFile::event_with_id(uint64_t id) const {
    if (events_.empty()) fail("{} is damaged: it has records before it describes any event", path_);
    const auto found = owners_.find(id);
    return events_[found == owners_.end() ? 0 : found->second.event];
}

Trailer PerfFile::trailer_of(const PerfRecord& record) const {
    constexpr uint64_t trailer_fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                        PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    // Events may differ in their fields only if each ends in its ID.
    uint64_t id = 0;
    if ((event_with_id(0).sample_type & PERF_SAMPLE_IDENTIFIER) != 0 && record.body.size() >= sizeof id) {
        id = load<uint64_t>(record.body.last(sizeof id).data());
    }
    const perf_event_attr& event = event_with_id(id);
    const uint64_t fields = event.sample_id_all ? event.sample_type & trailer_fields : 0;
    ByteReader in(record.body.last(std::min<size_t>(record.body.size(), 8 * std::popcount(fields))), record_name_);
    Trailer trailer;
    if ((fields & PERF_SAMPLE_TID) != 0) {
        trailer.pid = in.read<int32_t>();
        trailer.tid = in.read<int32_t>();
    }
    if ((fields & PERF_SAMPLE_TIME) != 0) trailer.time = in.read<uint64_t>();
    if ((fields & PERF_SAMPLE_ID) != 0) id = in.read<uint64_t>();
    if ((fields & PERF_SAMPLE_STREAM_ID) != 0) in.skip(8);
    if ((fields & PERF_SAMPLE_CPU) != 0) {
        if (const auto cpu = in.read<uint32_t>(); cpu < limit::cpus) trailer.cpu = static_cast<int32_t>(cpu);
    } else if (const auto found = owners_.find(id); found != owners_.end()) {
        trailer.cpu = found->second.cpu;
    }
    return trailer;
}

std::optional<Bytes> PerfFile::feature(unsigned bit) const {
    const auto found = features_.find(bit);
    return found == features_.end() ? std::nullopt : std::optional(found->second);
}

void PerfFile::ends_early(std::string_view why) {
    if (early_end_.empty()) early_end_ = why;
}

}  // namespace cstrace::tracefile
