// The components of a board, wired together, and a core for each ETM.
#pragma once

#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "component.h"
#include "core.h"
#include "ete.h"
#include "ram.h"
#include "trbe.h"

namespace cstrace::board {

struct Board {
    // Each line of the wiring file has a component's name, kind and address, then the name and input port at the
    // end of each output. ETMs, ETEs and TRBEs come in the order of their CPUs.
    Board(const std::string& ram_path, const std::string& wiring_path, const std::string& log_path);

    // Null unless the address is a register.
    Component* component_at(uint64_t physical_address) const;

    Ram ram;
    System system;
    std::vector<Core> cores;
    std::vector<Ete*> etes;  // by CPU; both are empty unless every CPU has one of each
    std::vector<Trbe*> trbes;

private:
    std::unique_ptr<Component> make(const std::string& kind, const Component::Place& place);

    std::ofstream log_;
    std::map<std::string, std::unique_ptr<Component>> components_;
    std::map<uint64_t, Component*> pages_;
};

}  // namespace cstrace::board
