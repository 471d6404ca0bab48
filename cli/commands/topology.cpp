#include "base/output.h"
#include "capture/doctor.h"
#include "cli/commands/commands.h"
#include "topology/render.h"

namespace cstrace::cli {
namespace {

class TopologyCommand : public Command {
public:
    Description describe() const override {
        return {"topology", "Show the CoreSight devices, and the sinks that each CPU reaches",
                "cstrace topology --format dot | dot -Tsvg > board.svg"};
    }

    void declare(Options& options) override {
        options.add("--sysfs", "DIR", sysfs_, "Read this copy of /sys");
        options.choice("--format", {"text", "json", "dot"}, format_, "Default: text");
    }

    int run() override {
        const topology::Topology graph = capture::find_devices(sysfs_);
        Output output("-");
        output.write(format_ == "json"  ? topology::render_json(graph)
                     : format_ == "dot" ? topology::render_dot(graph)
                                        : topology::render_text(graph));
        output.commit();
        return status::done;
    }

private:
    std::string sysfs_ = "/sys";
    std::string format_ = "text";
};

}  // namespace

std::unique_ptr<Command> make_topology_command() { return std::make_unique<TopologyCommand>(); }

}  // namespace cstrace::cli
