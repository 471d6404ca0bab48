// The perf.data container in its file, pipe and compressed forms. It knows nothing of CoreSight.
#pragma once

#include <linux/perf_event.h>

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.h"
#include "tracefile/zstd_streams.h"

namespace cstrace::tracefile {

struct PerfRecord {
    uint32_t type = 0;
    uint16_t misc = 0;
    Bytes body;     // after the header; valid only during the callback
    Bytes payload;  // the trace that follows an AUXTRACE record, as much of it as the file holds
};

// The sample_id fields at the end of a kernel record. -1 stands for unknown.
struct Trailer {
    int32_t pid = -1;
    int32_t tid = -1;
    int32_t cpu = -1;
    std::optional<uint64_t> time;
};

class PerfFile {
public:
    using Visitor = std::function<void(const PerfRecord&)>;

    static bool recognises(Bytes bytes);

    // `file` must outlive this.
    PerfFile(const MappedFile& file, std::string path);

    // Visits the records in file order, compressed ones unpacked. In pipe mode this also fills events and features.
    void read_records(const Visitor& visit);
    Trailer trailer_of(const PerfRecord& record) const;

    const std::string& path() const { return path_; }
    const MappedFile& mapped() const { return file_; }
    bool is_pipe() const { return pipe_; }
    bool is_compressed() const { return compressed_.has_value(); }
    const std::vector<perf_event_attr>& events() const { return events_; }
    // The first event if the ID is unknown, as it is in records that the recorder made up.
    const perf_event_attr& event_with_id(uint64_t id) const;
    std::optional<Bytes> feature(unsigned bit) const;
    // What lies between the file header and everything else.
    Bytes preamble() const { return preamble_; }
    // Why the file ends before the recording did, as a phrase; empty if there is no sign of that.
    const std::string& early_end() const { return early_end_; }

private:
    struct IdOwner {
        size_t event = 0;
        int32_t cpu = -1;
    };

    void read_header();
    void add_event(Bytes attr, Bytes ids);
    void read_features(const std::array<uint64_t, 4>& bits, uint64_t table_offset);
    // Returns the record's size with its payload, or 0 if `bytes` do not start with a whole record.
    size_t parse_record(Bytes bytes, PerfRecord& record);
    void read_section(Bytes records, const Visitor& visit);
    void dispatch(const PerfRecord& record, const Visitor& visit);
    void unpack(Bytes piece, const Visitor& visit);
    void read_id_index(Bytes body);
    void ends_early(std::string_view why);

    const MappedFile& file_;
    std::string path_;
    std::string record_name_;
    bool pipe_ = false;
    bool stopped_ = false;
    Bytes preamble_;
    Bytes data_;
    std::vector<perf_event_attr> events_;
    std::unordered_map<uint64_t, IdOwner> owners_;
    std::map<uint64_t, Bytes> features_;
    std::optional<Unpacker> compressed_;
    std::string unpacked_;  // the start of a record whose rest is still to come
    std::string early_end_;
};

}  // namespace cstrace::tracefile
