#include "cstrace/profile.h"

#include "analysis/input/stored_profile.h"
#include "api/conversions.h"
#include "report/profile/json.h"

namespace cstrace {
namespace {

// One list for all binaries. `convert` takes a binary's index and one of its entries.
template <typename Entry, typename Convert>
auto over_all_binaries(const decode::Profile& profile, std::vector<Entry> decode::BinaryProfile::*list,
                       Convert convert) {
    std::vector<std::invoke_result_t<Convert, uint32_t, const Entry&>> all;
    for (uint32_t index = 0; index < profile.binaries.size(); ++index) {
        for (const Entry& entry : profile.binaries[index].*list) all.push_back(convert(index, entry));
    }
    return all;
}

}  // namespace

// Images read their files lazily, and so could neither outlive their trace nor be shared between threads.
Profile::Profile(Data data) {
    for (decode::BinaryProfile& binary : data.counts.binaries) binary.image = nullptr;
    data_ = std::make_shared<const Data>(std::move(data));
}

Profile Profile::from_json(std::string_view text) {
    return Profile({analysis::parse_stored_profile(text, "the given text")});
}

Profile Profile::merge(std::span<const Profile> profiles) {
    if (profiles.empty()) return Profile(Data{});
    Data total = *profiles.front().data_;
    for (const Profile& more : profiles.subspan(1)) decode::merge(total.counts, more.data_->counts);
    return Profile(std::move(total));
}

std::string Profile::to_json() const {
    Output out;
    report::write_profile_json(data_->counts, out);
    return out.text();
}

void Profile::save(const std::string& path) const {
    Output out(path);
    if (analysis::is_compressed_profile_name(path)) {
        report::write_compressed_profile(data_->counts, out);
    } else {
        report::write_profile_json(data_->counts, out);
    }
    out.commit();
}

uint64_t Profile::instructions() const { return data_->counts.instructions; }
bool Profile::complete() const { return data_->counts.complete(); }
bool Profile::emulated() const { return data_->counts.emulated; }
bool Profile::filtered() const { return data_->counts.filtered; }

std::vector<Gap> Profile::gaps() const { return api::public_gaps(data_->counts.gaps); }

std::vector<Binary> Profile::binaries() const {
    std::vector<Binary> all;
    for (const decode::BinaryProfile& each : data_->counts.binaries)
        all.push_back({each.path, each.build_id, each.instructions});
    return all;
}

std::vector<Thread> Profile::threads() const {
    std::vector<Thread> all;
    for (const decode::ThreadCount& each : data_->counts.threads)
        all.push_back({each.pid, each.tid, each.comm, each.instructions});
    return all;
}

std::vector<Function> Profile::functions() const {
    return over_all_binaries(data_->counts, &decode::BinaryProfile::functions, [](uint32_t binary, const auto& each) {
        return Function{binary, each.address, each.name, each.instructions, each.calls};
    });
}

std::vector<Range> Profile::ranges() const {
    return over_all_binaries(data_->counts, &decode::BinaryProfile::ranges, [](uint32_t binary, const auto& each) {
        return Range{binary, each.start, each.end, each.count};
    });
}

std::vector<Branch> Profile::branches() const {
    return over_all_binaries(data_->counts, &decode::BinaryProfile::branches, [](uint32_t binary, const auto& each) {
        return Branch{binary, each.address, each.taken, each.not_taken};
    });
}

std::vector<Edge> Profile::edges() const {
    // An edge names its target by path, at which a merged profile can have several builds.
    std::map<std::string_view, uint32_t> by_path;
    for (uint32_t index = 0; index < data_->counts.binaries.size(); ++index) {
        const auto [entry, is_new] = by_path.try_emplace(data_->counts.binaries[index].path, index);
        if (!is_new) entry->second = unknown_binary;
    }
    return over_all_binaries(data_->counts, &decode::BinaryProfile::edges, [&](uint32_t binary, const auto& each) {
        const uint32_t to_binary =
            each.to_binary.empty() ? binary : by_path.try_emplace(each.to_binary, unknown_binary).first->second;
        return Edge{binary, to_binary, each.from, each.to, each.count, api::public_flow(each.flow)};
    });
}

}  // namespace cstrace
