#include "session.h"

namespace cstrace::python {

Session::Session(py::handle path, Options options) {
    const std::vector<std::string> paths = texts_from(path);
    const bool alone = is_one_text(path);
    options.on_progress = [this](uint64_t done, uint64_t total) {
        on_progress(done, total);
        return true;
    };
    const py::gil_scoped_release released;
    trace_ = alone ? Trace(paths.front(), options) : Trace::open_all(paths, options);
}

Session::Turn::Turn(Session& session, py::handle progress) : session_(session) {
    if (session.busy_) throw std::runtime_error("this trace is in use; open it once for each thread");
    session.busy_ = true;
    session.progress_ = progress;
    session.next_call_ = {};
}

void Session::on_progress(uint64_t done, uint64_t total) {
    if (PyGILState_GetThisThreadState() == nullptr) return;  // a RunReader's thread, whose caller looks for signals
    const auto now = std::chrono::steady_clock::now();
    const bool wanted = !progress_.is_none();
    if (now < next_call_ && !(wanted && done == total)) return;
    next_call_ = now + signal_interval;
    const py::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (wanted) progress_(done, total);
}

}  // namespace cstrace::python
