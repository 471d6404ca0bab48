#include "tracefile/perf/features.h"

#include <algorithm>

#include "base/text.h"
#include "tracefile/perf/format.h"

namespace cstrace::tracefile {
namespace {

std::string read_sized_string(ByteReader& in) { return in.text(in.read<uint32_t>()); }

std::string feature_name(const PerfFile& file) { return "a feature section of " + file.path(); }

std::string string_feature(const PerfFile& file, unsigned bit) {
    const std::optional<Bytes> section = file.feature(bit);
    if (!section) return {};
    const std::string what = feature_name(file);
    ByteReader in(*section, what);
    return read_sized_string(in);
}

std::vector<std::string> read_command_line(const PerfFile& file) {
    std::vector<std::string> words;
    if (const std::optional<Bytes> section = file.feature(perf::feature::command_line)) {
        const std::string what = feature_name(file);
        ByteReader in(*section, what);
        for (auto count = in.read<uint32_t>(); count > 0; --count) words.push_back(read_sized_string(in));
    }
    return words;
}

// Neither perf nor simpleperf stores an address filter anywhere else.
bool asks_for_filter(const std::vector<std::string>& words) {
    return std::any_of(words.begin(), std::ranges::find(words, "--"), [](const std::string& word) {
        return word == "--filter" || word.starts_with("--filter=") || word == "--addr-filter";
    });
}

}  // namespace

void add_build_id(BuildIds& ids, uint16_t misc, Bytes body, std::string_view what) {
    ByteReader in(body, what);
    in.skip(sizeof(int32_t));
    const Bytes field = in.take(perf::build_id_size + 4);
    size_t size = perf::build_id_size;
    if ((misc & perf::misc_build_id_has_size) != 0) size = std::min<size_t>(size, field[perf::build_id_size]);
    const Bytes id = field.first(size);
    if (std::ranges::any_of(id, [](uint8_t byte) { return byte != 0; })) ids[in.text(in.remaining())] = to_hex(id);
}

BuildIds read_build_ids(const PerfFile& file) {
    BuildIds ids;
    const std::string what = feature_name(file);
    for (ByteReader in(file.feature(perf::feature::build_id).value_or(Bytes()), what); in.remaining() > 0;) {
        const auto header = in.read<perf_event_header>();
        add_build_id(ids, header.misc, in.take(header.size - sizeof header), what);
    }
    return ids;
}

std::map<std::string, std::string> read_simpleperf_meta(const PerfFile& file) {
    std::string_view rest = as_text(file.feature(perf::feature::simpleperf_meta).value_or(Bytes()));
    const auto next = [&rest] {
        std::string word(rest.substr(0, rest.find('\0')));
        rest.remove_prefix(std::min(word.size() + 1, rest.size()));
        return word;
    };
    std::map<std::string, std::string> meta;
    while (!rest.empty()) {
        const std::string key = next();
        meta[key] = next();
    }
    return meta;
}

void read_origin(const PerfFile& file, Origin& origin) {
    std::map<std::string, std::string> meta = read_simpleperf_meta(file);
    if (origin.recorder.empty()) {
        const std::string name = meta.empty() ? "perf " + string_feature(file, perf::feature::version)
                                              : "simpleperf " + meta["simpleperf_version"];
        origin.recorder = trim(name);
        origin.command_line = read_command_line(file);
        origin.filtered = asks_for_filter(origin.command_line);
    }
    const auto add = [&origin](const char* name, const std::string& value) {
        if (!value.empty()) origin.facts.emplace_back(name, value);
    };
    add("host", string_feature(file, perf::feature::hostname));
    add("device", meta["product_props"]);
    add("kernel", string_feature(file, perf::feature::os_release));
    add("architecture", string_feature(file, perf::feature::arch));
}

}  // namespace cstrace::tracefile
