#include "analysis/coverage/scan/folding.h"

#include <algorithm>

#include "analysis/names.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

// By the PLT stub that the call went through, or else by DWARF's entry for the call site. Empty if it is not known.
std::string_view intended_callee(const disasm::Image& image, uint64_t from) {
    const disasm::Symbol* caller = image.symbol_at(from);
    if (caller != nullptr && caller->name.ends_with("@plt")) return caller->name.substr(0, caller->name.find('@'));
    const disasm::DebugInfo* debug = image.debug_info();
    // A caller that was folded too stands for several, which may each have called another function.
    if (debug == nullptr || (caller != nullptr && debug->is_folded(caller->address))) return {};
    const disasm::Isa isa = disasm::isa_at(image, from).value_or(disasm::Isa::a64);
    return debug->callee_at({from, disasm::read_instruction(isa, image.code_at(from), from).end()});
}

auto source_of(const SourceCopy& copy) { return std::pair(copy.file, copy.function.declared.line); }

}  // namespace

void FoldedBodies::add_claim(BodyOutline outline) {
    std::vector<Claim>& claims = bodies_[outline.entry].claims;
    const SourceCopy& function = outline.copies.front();
    // Each unit that uses an inline function describes it.
    const auto same = std::ranges::find_if(claims, [&](const Claim& claim) {
        return source_of(claim.function()) == source_of(function) &&
               claim.function().function.name == function.function.name;
    });
    if (same == claims.end()) {
        claims.push_back({std::move(outline)});
    } else if (same->outline.rows.empty()) {
        same->outline = std::move(outline);
    }
}

void FoldedBodies::add_claim_without_lines(uint64_t entry, SourceCopy function, std::optional<uint64_t> forwarder) {
    const size_t earlier = bodies_[entry].claims.size();
    add_claim({.entry = entry, .copies = {std::move(function)}});
    if (bodies_[entry].claims.size() != earlier) bodies_[entry].claims.back().forwarder = forwarder;
}

void FoldedBodies::attribute_call(const decode::BinaryProfile& caller, const decode::EdgeCount& edge,
                                  Body& body) const {
    const bool is_local = &caller == &scan_.profile;
    const disasm::Symbol* from = caller.image->symbol_at(edge.from);
    if (is_local && from != nullptr && from->address == edge.to && edge.flow == disasm::Flow::jump) return;  // a loop
    const std::string callee = disasm::demangle(intended_callee(*caller.image, edge.from));
    const auto is_called = [&](const Claim& claim) {
        if (is_local && from != nullptr && claim.forwarder == from->address) return true;
        return !callee.empty() && !claim.forwarder && callee == disasm::demangle(claim.function().function.name);
    };
    auto claim = std::ranges::find_if(body.claims, [&](const Claim& one) { return one.forwarder && is_called(one); });
    if (claim == body.claims.end() && std::ranges::count_if(body.claims, is_called) == 1)
        claim = std::ranges::find_if(body.claims, is_called);
    if (claim == body.claims.end()) return;
    claim->calls += edge.count;
    body.unknown_calls -= std::min(body.unknown_calls, edge.count);
}

void FoldedBodies::attribute_calls() {
    for (auto& [entry, body] : bodies_) body.unknown_calls = scan_.calls_to(entry);
    for (const decode::BinaryProfile& caller : scan_.whole.binaries) {
        if (!caller.image) continue;
        for (const decode::EdgeCount& edge : caller.edges) {
            const bool comes_here =
                edge.to_binary.empty() ? &caller == &scan_.profile : edge.to_binary == scan_.profile.path;
            const auto body =
                comes_here && edge.flow != disasm::Flow::function_return ? bodies_.find(edge.to) : bodies_.end();
            if (body != bodies_.end()) attribute_call(caller, edge, body->second);
        }
    }
}

void FoldedBodies::tally_body(uint64_t entry, Body& body) const {
    std::vector<Claim>& claims = body.claims;
    const auto with_rows = std::ranges::find_if(claims, [](const Claim& one) { return !one.outline.rows.empty(); });
    if (with_rows == claims.end()) return;
    const BodyOutline model = with_rows->outline;
    // Where forwarders are the only other way in, all remaining calls are the body's own.
    if (claims.size() == 1 || !scan_.image().debug_info()->is_folded(entry))
        with_rows->calls += std::exchange(body.unknown_calls, 0);

    // Instances of one template have the same lines, which it does not matter which of them ran.
    std::map<std::pair<SourceTally*, uint32_t>, uint64_t> calls_by_source;
    uint64_t known_calls = 0;
    for (const Claim& claim : claims) {
        calls_by_source[source_of(claim.function())] += claim.calls;
        known_calls += claim.calls;
        tally_function(scan_, claim.function(),
                       {claim.calls, body.unknown_calls != 0 ? UnmeasuredCause::folded : UnmeasuredCause::none});
    }
    const bool has_one_source = calls_by_source.size() == 1;
    std::stable_partition(claims.begin(), claims.end(), [](const Claim& one) { return !one.outline.rows.empty(); });
    for (Claim& claim : claims) {
        const auto source = calls_by_source.extract(source_of(claim.function()));
        if (!source || claim.function().file == nullptr) continue;
        BodyOutline& outline = claim.outline;
        if (outline.rows.empty()) {
            disasm::FunctionCopy& function = outline.copies.front().function;
            function.entry = entry;
            function.ranges = {{entry, model.rows.back().end()}};
            outline.style = model.style;
            // Only the first row counts for the line. The others place the decisions.
            for (const SourceRow& row : model.rows)
                outline.rows.push_back({row.row, claim.function().file, no_copy, !outline.rows.empty()});
            for (SourceRow& row : outline.rows) row.row.line = function.declared.line;
        }
        const BodyShare share{source.mapped(), known_calls - source.mapped(), body.unknown_calls};
        const FunctionBody shared(scan_, std::move(outline), has_one_source ? BodyShare() : share);
        tally_lines(shared, false);
        tally_decisions(shared);
    }
}

void FoldedBodies::tally(std::vector<std::string>& warnings) {
    if (bodies_.empty()) return;
    attribute_calls();
    std::vector<std::string> groups;
    for (auto& [entry, body] : bodies_) {
        std::vector<std::string> names;
        bool has_other_source = false;
        for (const Claim& claim : body.claims) {
            if (claim.function().file == nullptr) continue;
            names.push_back(brief_name(disasm::demangle(claim.function().function.name)));
            has_other_source |= source_of(claim.function()) != source_of(body.claims.front().function());
        }
        if (names.size() > 1 && has_other_source && scan_.binary.counts.at(entry) != 0)
            groups.push_back(join(names, " = "));
        tally_body(entry, body);
    }
    if (groups.empty()) return;
    constexpr size_t most_named = 3;
    const size_t more = groups.size() - std::min(groups.size(), most_named);
    groups.resize(groups.size() - more);
    warnings.push_back(fmt::format(
        "{} has one body for several functions ({}{}); each is credited only with what its own calls prove",
        file_name(scan_.binary.path), join(groups, "; "), more != 0 ? fmt::format("; and {} more", more) : ""));
}

}  // namespace cstrace::analysis
