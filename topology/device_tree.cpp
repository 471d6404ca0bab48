#include "topology/device_tree.h"

#include "base/files.h"

namespace cstrace::topology {
namespace {

// Phandles are only compared, so they stay as their four bytes.
struct Endpoint {
    std::string phandle;
    std::string remote;
    bool is_output;
};

void gather_endpoints(const Path& node, bool under_in_ports, std::vector<Endpoint>& endpoints) {
    for (const Path& child : entries_of(node)) {
        const std::string name = child.filename();
        if (name.starts_with("endpoint")) {
            // The older binding has one list of ports, with the inputs marked.
            endpoints.push_back({read_file(child / "phandle").value_or(""),
                                 read_file(child / "remote-endpoint").value_or(""),
                                 !under_in_ports && !is_present(child / "slave-mode")});
        } else if (name.starts_with("port") || name.ends_with("-ports")) {
            gather_endpoints(child, under_in_ports || name == "in-ports", endpoints);
        }
    }
}

}  // namespace

bool link_from_device_tree(std::vector<Device>& devices, const std::vector<Path>& nodes) {
    std::vector<std::vector<Endpoint>> endpoints(devices.size());
    std::map<std::string, size_t> owners;
    for (size_t i = 0; i < devices.size(); ++i) {
        if (!nodes[i].empty()) gather_endpoints(nodes[i], false, endpoints[i]);
        for (const Endpoint& endpoint : endpoints[i]) {
            if (!endpoint.phandle.empty()) owners[endpoint.phandle] = i;
        }
    }
    bool described = false;
    for (size_t i = 0; i < devices.size(); ++i) {
        for (const Endpoint& endpoint : endpoints[i]) {
            described = true;
            const auto peer = owners.find(endpoint.remote);
            if (endpoint.is_output && peer != owners.end()) devices[i].outputs.push_back(peer->second);
        }
    }
    return described;
}

}  // namespace cstrace::topology
