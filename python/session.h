#pragma once

#include <chrono>

#include "values.h"

namespace cstrace::python {

// An open trace, which its Python object and that object's iterators share. Every method needs the GIL.
class Session {
public:
    // `path` is one path, or an iterable of them.
    Session(py::handle path, Options options);

    // The use of the trace, by one Python thread at a time.
    class Turn {
    public:
        // `progress` is None, or is called with the bytes done and their total.
        explicit Turn(Session& session, py::handle progress = Py_None);
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn() { session_.busy_ = false; }

    private:
        Session& session_;
    };

    // Calls `work` with the trace, and without the GIL. A signal's handler can end it by raising.
    template <typename Work>
    auto run(Work work, py::handle progress = Py_None) {
        const Turn turn(*this, progress);
        const py::gil_scoped_release released;
        return work(*trace_);
    }

    // For what does not decode, or has a Turn.
    Trace& trace() { return *trace_; }

private:
    void on_progress(uint64_t done, uint64_t total);

    std::optional<Trace> trace_;
    bool busy_ = false;
    py::handle progress_ = Py_None;
    std::chrono::steady_clock::time_point next_call_;
};

// How long Ctrl-C may have to wait. Taking the GIL more often would slow the work when another thread wants it too.
constexpr std::chrono::milliseconds signal_interval(50);

}  // namespace cstrace::python
