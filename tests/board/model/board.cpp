#include "board.h"

#include <sstream>
#include <stdexcept>

#include "tmc.h"

namespace cstrace::board {

Board::Board(const std::string& ram_path, const std::string& wiring_path, const std::string& log_path)
    : ram(ram_path), log_(log_path, std::ios::app) {
    log_ << std::hex << std::showbase;
    std::ifstream wiring(wiring_path);
    if (!wiring || !log_) throw std::runtime_error("cannot open " + (wiring ? log_path : wiring_path));

    std::map<std::string, std::istringstream> outputs;
    std::string name, kind, rest;
    for (uint64_t address = 0; wiring >> name >> kind >> std::hex >> address && std::getline(wiring, rest);) {
        components_[name] = make(kind, {name, ram.at(address, page_size), &log_});
        if (address != 0) pages_[address] = components_[name].get();
        outputs[name].str(rest);
    }
    for (auto& [from, links] : outputs) {
        for (unsigned port = 0; links >> name >> port;) {
            components_.at(from)->connect_next_output(*components_.at(name), port);
        }
    }
}

Component* Board::component_at(uint64_t physical_address) const {
    if (physical_address < pages_.begin()->first) return nullptr;
    const auto page = pages_.find(physical_address & ~(page_size - 1));
    return page == pages_.end() ? nullptr : page->second;
}

std::unique_ptr<Component> Board::make(const std::string& kind, const Component::Place& place) {
    if (kind == "etm") {
        auto etm = std::make_unique<Etm>(place);
        cores.emplace_back(*etm, system);
        return etm;
    }
    if (kind == "ete") {
        auto ete = std::make_unique<Ete>(place);
        cores.emplace_back(*ete, system);
        etes.push_back(ete.get());
        return ete;
    }
    if (kind == "trbe") {
        auto trbe = std::make_unique<Trbe>(place, ram, static_cast<int>(trbes.size()));
        trbes.push_back(trbe.get());
        return trbe;
    }
    if (kind == "etf") return std::make_unique<Tmc>(place, nullptr);
    if (kind == "etr") return std::make_unique<Tmc>(place, &ram);
    if (kind == "funnel") return std::make_unique<Funnel>(place);
    if (kind == "static-funnel") return std::make_unique<StaticFunnel>(place);
    if (kind == "replicator") return std::make_unique<Replicator>(place);
    if (kind == "tpiu") return std::make_unique<Tpiu>(place);
    if (kind == "cti") return std::make_unique<Component>(place);
    throw std::runtime_error("no model of a " + kind);
}

}  // namespace cstrace::board
