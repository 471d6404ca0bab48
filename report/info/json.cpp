#include "base/json.h"
#include "report/info/info.h"
#include "tracefile/unit_names.h"

namespace cstrace::report {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json number_or_null(const std::optional<int>& number) { return number ? Json(*number) : Json(); }

template <typename Rows, typename Describe>
Json info_list(const Rows& rows, Describe describe) {
    Json list = Json::array();
    for (const auto& row : rows) list.push_back(describe(row));
    return list;
}

Json account_json(const analysis::TraceInfo& info) {
    const decode::ByteAccount& account = info.account;
    return {{"file_bytes", info.file_bytes},
            {"container", info.file_bytes - account.bytes},
            {"bytes", account.bytes},
            {"framing", account.framing},
            {"other_sources", account.other_sources},
            {"unsynchronised", account.unsynchronised},
            {"block_engine", account.block_engine},
            {"opencsd", account.opencsd},
            {"instructions", account.instructions}};
}

}  // namespace

void write_info_json(const analysis::TraceInfo& info, Output& out) {
    const tracefile::Origin& origin = info.origin;
    Json json{{"format", "cstrace-info"},
              {"version", 1},
              {"path", info.path},
              {"container", origin.container},
              {"recorder", text_or_null(origin.recorder)},
              {"command_line", origin.command_line},
              {"emulated", origin.emulated},
              {"filtered", origin.filtered},
              {"traces_kernel", origin.traces_kernel},
              {"kernel_el", number_or_null(origin.kernel_el)},
              {"facts", Json::object()},
              {"instructions", info.account.instructions},
              {"complete", info.complete()},
              {"why_empty", text_or_null(info.why_empty)},
              {"fragments", info.fragments},
              {"funnel", account_json(info)}};
    for (const auto& [name, value] : origin.facts) json["facts"][name] = value;
    json["sources"] = info_list(info.sources, [](const analysis::TraceInfo::Source& source) {
        return Json{{"buffer", source.unit.sink},
                    {"trace_id", source.unit.trace_id},
                    {"cpu", number_or_null(source.unit.cpu)},
                    {"protocol", tracefile::name_of(source.unit.protocol)},
                    {"instructions", source.instructions}};
    });
    json["threads"] = info_list(info.threads, [](const decode::ThreadCount& thread) {
        return Json{
            {"pid", thread.pid}, {"tid", thread.tid}, {"comm", thread.comm}, {"instructions", thread.instructions}};
    });
    json["binaries"] = info_list(info.found, [](const analysis::TraceInfo::FoundBinary& binary) {
        return Json{
            {"path", binary.path},           {"build_id", binary.build_id}, {"file", text_or_null(binary.file)},
            {"symbols", binary.has_symbols}, {"lines", binary.has_lines},   {"instructions", binary.instructions}};
    });
    json["missing_binaries"] = info_list(info.missing, [](const analysis::TraceInfo::MissingBinary& binary) {
        return Json{
            {"path", binary.path}, {"build_id", binary.build_id}, {"gaps", binary.gaps}, {"problem", binary.problem}};
    });
    json["gaps"] = info_list(info.gaps, [](const decode::GapCounts::value_type& entry) {
        const auto& [gap, count] = entry;
        return Json{
            {"cause", name_of(gap.cause)}, {"count", count}, {"detail", gap.detail}, {"explanation", gap.explanation}};
    });
    out.write(json_text(json));
}

}  // namespace cstrace::report
