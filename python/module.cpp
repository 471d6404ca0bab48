// cstrace._native, which cstrace/_native.pyi describes.
#include "run_reader.h"
#include "session.h"
#include "values.h"

namespace cstrace::python {
namespace {

using namespace pybind11::literals;

class OpenTrace {
public:
    explicit OpenTrace(std::shared_ptr<Session> session) : session_(std::move(session)) {}

    std::shared_ptr<Session> session() const {
        if (!session_) throw std::runtime_error("this trace is closed");
        return session_;
    }
    void close() { session_ = nullptr; }

private:
    std::shared_ptr<Session> session_;
};

class RunBatches {
public:
    RunBatches(std::shared_ptr<Session> session, size_t size)
        : session_(std::move(session)), size_(size), reader_(std::make_unique<RunReader>(session_->trace())) {}

    py::object next() {
        if (!reader_) throw std::runtime_error("this walk was interrupted; call runs() again");
        const RunArray batch(size_);
        const Session::Turn turn(*session_);
        reader_->fill(batch.runs);
        const size_t count = wait();
        if (count == 0) throw py::stop_iteration();
        if (count == size_) return batch.array;
        return batch.array[py::slice(0, static_cast<py::ssize_t>(count), 1)].attr("copy")();
    }

private:
    size_t wait() try {
        for (;;) {
            {
                const py::gil_scoped_release released;
                if (const std::optional<size_t> count = reader_->wait(signal_interval)) return *count;
            }
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        }
    } catch (...) {
        reader_ = nullptr;  // before the batch that it writes to
        throw;
    }

    std::shared_ptr<Session> session_;
    size_t size_;
    std::unique_ptr<RunReader> reader_;
};

struct OpenCursor {
    // Calls a method of the cursor, which decodes with the trace's own decoder.
    template <typename Method, typename... Arguments>
    auto call(Method method, Arguments... arguments) {
        return session->run([&](Trace&) { return (cursor.*method)(arguments...); });
    }

    std::shared_ptr<Session> session;
    Cursor cursor;
};

OpenTrace open_trace(py::handle path, py::handle symfs, py::handle vmlinux, py::handle images, bool debuginfod,
                     bool all_processes, unsigned jobs, bool raw, bool unframed, const std::string& protocol,
                     const std::string& core, py::handle trace_id, py::handle registers) {
    Options options{texts_from(symfs), vmlinux.is_none() ? "" : text_from(vmlinux), texts_from(images)};
    options.debuginfod = debuginfod;
    options.all_processes = all_processes;
    options.jobs = jobs;
    options.raw = raw;
    options.unframed = unframed;
    options.protocol = protocol;
    options.core = core;
    if (!trace_id.is_none()) options.trace_id = trace_id.cast<unsigned>();
    options.registers = texts_from(registers);
    return OpenTrace(std::make_shared<Session>(path, std::move(options)));
}

Profile merge_profiles(const py::iterable& profiles) {
    std::vector<Profile> all;
    for (const py::handle each : profiles) {
        if (!py::isinstance<Profile>(each)) throw py::type_error("merge() takes profiles");
        all.push_back(each.cast<Profile>());
    }
    const py::gil_scoped_release released;
    return Profile::merge(all);
}

void define_errors(py::module_& module) {
    PyObject* error = PyErr_NewExceptionWithDoc("cstrace.Error", "Names the cause, and the fix.", nullptr, nullptr);
    module.attr("Error") = py::reinterpret_steal<py::object>(error);
    py::register_local_exception_translator([](std::exception_ptr thrown) {
        try {
            std::rethrow_exception(std::move(thrown));
        } catch (const py::builtin_exception&) {
            throw;
        } catch (const std::runtime_error& failure) {
            PyErr_SetObject(py::module_::import("cstrace._native").attr("Error").ptr(),
                            to_python(std::string(failure.what())).ptr());
        }
    });
}

void define_profile(py::module_& module) {
    const auto from_json = [](const std::string& text) {
        const py::gil_scoped_release released;
        return Profile::from_json(text);
    };
    const auto to_json = [](const Profile& profile) {
        const py::gil_scoped_release released;
        return profile.to_json();
    };
    py::class_<Profile>(module, "Profile", "The counts of one or more traces. It never changes, and can be pickled.")
        .def_static("from_json", from_json, "text"_a, "Reads what to_json() wrote.")
        .def_static("merge", merge_profiles, "profiles"_a, "The sum, which does not depend on the order.")
        .def("to_json", to_json, "The same text as `cstrace profile --format json`.")
        .def(
            "save",
            [](const Profile& profile, py::handle path) {
                const std::string name = text_from(path);
                const py::gil_scoped_release released;
                profile.save(name);
            },
            "path"_a, "Writes to_json(), compressed if the name ends in .json.zst.")
        .def_property_readonly("instructions", &Profile::instructions)
        .def_property_readonly("complete", &Profile::complete)
        .def_property_readonly("emulated", &Profile::emulated)
        .def_property_readonly("filtered", &Profile::filtered)
        .def_property_readonly("gaps", [](const Profile& profile) { return list_of(profile.gaps()); })
        .def_property_readonly("binaries", [](const Profile& profile) { return list_of(profile.binaries()); })
        .def_property_readonly("threads", [](const Profile& profile) { return list_of(profile.threads()); })
        .def_property_readonly("functions", [](const Profile& profile) { return list_of(profile.functions()); })
        .def_property_readonly("ranges", [](const Profile& profile) { return array_of(profile.ranges()); })
        .def_property_readonly("branches", [](const Profile& profile) { return array_of(profile.branches()); })
        .def_property_readonly("edges", [](const Profile& profile) { return array_of(profile.edges()); })
        .def("__repr__",
             [](const Profile& profile) {
                 return "<cstrace.Profile of " + std::to_string(profile.instructions()) + " instructions, " +
                        (profile.complete() ? "complete>" : "not complete>");
             })
        .def(py::pickle(to_json, from_json));
}

Profile profile_of(const OpenTrace& open, py::handle progress) {
    return open.session()->run([](Trace& trace) { return trace.profile(); }, progress);
}

py::object coverage_of(const OpenTrace& open, py::handle root, py::handle include, py::handle exclude,
                       py::handle progress) {
    const CoverageOptions options{root.is_none() ? "" : text_from(root), texts_from(include), texts_from(exclude)};
    return to_python(open.session()->run([&](Trace& trace) { return trace.coverage(options); }, progress));
}

py::object locate_in(const OpenTrace& open, uint32_t binary, uint64_t address) {
    return to_python(open.session()->run([&](Trace& trace) { return trace.locate(binary, address); }));
}

RunBatches runs_of(const OpenTrace& open, size_t batch_size) {
    if (batch_size == 0) throw py::value_error("batch_size must be 1 or more");
    profile_of(open, Py_None);  // the walk starts with this, and here Ctrl-C can end it
    return {open.session(), batch_size};
}

py::list cursors_of(const OpenTrace& open, py::handle progress) {
    const std::shared_ptr<Session> session = open.session();
    py::list list;
    for (Cursor& cursor : session->run([](Trace& trace) { return trace.cursors(); }, progress))
        list.append(OpenCursor{session, std::move(cursor)});
    return list;
}

void define_cursor(py::module_& module) {
    py::class_<OpenCursor>(module, "Cursor", "A position in one thread's path, which can move either way.")
        .def_property_readonly("thread", [](const OpenCursor& open) { return to_python(open.cursor.thread()); })
        .def_property_readonly("position", [](OpenCursor& open) { return to_python(open.call(&Cursor::position)); })
        .def(
            "stack", [](OpenCursor& open) { return list_of(open.call(&Cursor::stack)); },
            "The calls in progress, innermost first.")
        .def(
            "seek", [](OpenCursor& open, uint64_t number) { open.call(&Cursor::seek, number); }, "number"_a,
            "To the thread's instruction of that number, from 1.")
        .def(
            "seek_time", [](OpenCursor& open, uint64_t time) { return open.call(&Cursor::seek_time, time); }, "time"_a,
            "To the first instruction with at least that time. False, and stays, if there is none.")
        .def(
            "step", [](OpenCursor& open, int64_t count) { return open.call(&Cursor::step, count); },
            "instructions"_a = 1, "Goes back if negative. False, and stays, if there are not that many.");
}

void define_trace(py::module_& module) {
    constexpr size_t usual_batch_size = 65536;
    py::class_<RunBatches>(module, "_RunBatches")
        .def("__iter__", [](py::object self) { return self; })
        .def("__next__", &RunBatches::next);
    py::class_<OpenTrace>(module, "Trace", "What open() returns. It is for one thread at a time.")
        .def("profile", profile_of, py::kw_only(), "progress"_a = py::none(),
             "Decodes once, and keeps the result. `progress` gets the bytes done and their total.")
        .def("coverage", coverage_of, py::kw_only(), "root"_a = py::none(), "include"_a = py::tuple(),
             "exclude"_a = py::tuple(), "progress"_a = py::none(), "As `cstrace coverage` counts it.")
        .def("locate", locate_in, "binary"_a, "address"_a, "The function and source line at an address.")
        .def("runs", runs_of, "batch_size"_a = usual_batch_size, "The whole path, as an iterator of NumPy arrays.")
        .def("cursors", cursors_of, py::kw_only(), "progress"_a = py::none(),
             "A new cursor for each thread, at its first instruction.")
        .def_property_readonly("paths", [](const OpenTrace& open) { return list_of(open.session()->trace().paths()); })
        .def_property_readonly("notes", [](const OpenTrace& open) { return list_of(open.session()->trace().notes()); })
        .def("close", &OpenTrace::close)
        .def("__enter__", [](py::object self) { return self; })
        .def("__exit__", [](OpenTrace& open, const py::args&) { open.close(); });
    module.def("open", open_trace, "path"_a = "perf.data", py::kw_only(), "symfs"_a = py::tuple(),
               "vmlinux"_a = py::none(), "images"_a = py::tuple(), "debuginfod"_a = false, "all_processes"_a = false,
               "jobs"_a = 0, "raw"_a = false, "unframed"_a = false, "protocol"_a = "", "core"_a = "",
               "trace_id"_a = py::none(), "registers"_a = py::tuple(),
               "Opens a trace, a stored profile, a folder of recordings, or a list of those to add up.");
}

}  // namespace
}  // namespace cstrace::python

PYBIND11_MODULE(_native, module) {
    using namespace cstrace::python;
    module.attr("__name__") = "cstrace";  // where its classes say that they are
    module.attr("__version__") = CSTRACE_VERSION;
    define_values(module);
    define_errors(module);
    define_profile(module);
    define_cursor(module);
    define_trace(module);
    module.attr("__name__") = "cstrace._native";
}
