#include "values.h"

#include <array>
#include <cstddef>
#include <cstring>

namespace cstrace::python {
namespace {

struct Column {
    const char* name;
    const char* type;  // as NumPy spells it
    size_t offset;
};

constexpr std::array<Column, 4> range_columns{{
    {"binary", "u4", offsetof(Range, binary)},
    {"start", "u8", offsetof(Range, start)},
    {"end", "u8", offsetof(Range, end)},
    {"count", "u8", offsetof(Range, count)},
}};

constexpr std::array<Column, 4> branch_columns{{
    {"binary", "u4", offsetof(Branch, binary)},
    {"address", "u8", offsetof(Branch, address)},
    {"taken", "u8", offsetof(Branch, taken)},
    {"not_taken", "u8", offsetof(Branch, not_taken)},
}};

constexpr std::array<Column, 6> edge_columns{{
    {"binary", "u4", offsetof(Edge, binary)},
    {"to_binary", "u4", offsetof(Edge, to_binary)},
    {"from", "u8", offsetof(Edge, from)},
    {"to", "u8", offsetof(Edge, to)},
    {"count", "u8", offsetof(Edge, count)},
    {"flow", "u1", offsetof(Edge, flow)},
}};

constexpr std::array<Column, 12> run_columns{{
    {"number", "u8", offsetof(Run, number)},
    {"time", "u8", offsetof(Run, time)},
    {"start", "u8", offsetof(Run, start)},
    {"size", "u4", offsetof(Run, size)},
    {"instructions", "u4", offsetof(Run, instructions)},
    {"binary", "u4", offsetof(Run, binary)},
    {"tid", "i4", offsetof(Run, tid)},
    {"cpu", "i4", offsetof(Run, cpu)},
    {"flow", "u1", offsetof(Run, flow)},
    {"taken", "?", offsetof(Run, taken)},
    {"after_exception", "?", offsetof(Run, after_exception)},
    {"after_gap", "?", offsetof(Run, after_gap)},
}};

constexpr std::array<Column, 6> line_columns{{
    {"line", "u4", offsetof(LineCoverage, line)},
    {"unmeasured", "?", offsetof(LineCoverage, unmeasured)},
    {"count", "u8", offsetof(LineCoverage, count)},
    {"covered_branches", "u8", offsetof(LineCoverage, branches.covered)},
    {"unmeasured_branches", "u8", offsetof(LineCoverage, branches.unmeasured)},
    {"branches", "u8", offsetof(LineCoverage, branches.total)},
}};

py::object empty_array(std::span<const Column> columns, size_t row_size, size_t rows) {
    py::list names, formats, offsets;
    for (const Column& column : columns) {
        names.append(column.name);
        formats.append(column.type);
        offsets.append(column.offset);
    }
    py::dict layout;
    layout["names"] = names;
    layout["formats"] = formats;
    layout["offsets"] = offsets;
    layout["itemsize"] = row_size;
    layout["aligned"] = true;
    return py::module_::import("numpy").attr("empty")(rows, layout);
}

// It lives as long as the array.
void* memory_of(const py::object& array) { return py::buffer(array).request(true).ptr; }

template <typename Row>
py::object filled_array(std::span<const Column> columns, const std::vector<Row>& rows) {
    py::object array = empty_array(columns, sizeof(Row), rows.size());
    if (!rows.empty()) std::memcpy(memory_of(array), rows.data(), rows.size() * sizeof(Row));
    return array;
}

template <typename... Fields>
py::object record(const char* name, const Fields&... fields) {
    return py::module_::import("cstrace._native").attr(name)(fields...);
}

}  // namespace

void define_values(py::module_& module) {
    constexpr std::array<std::pair<const char*, const char*>, 10> records{{
        {"Gap", "cause detail explanation remedy times"},  // a tuple's own `count` is a method
        {"Binary", "path build_id instructions"},
        {"Thread", "pid tid comm instructions"},
        {"Function", "binary address name instructions calls"},
        {"Location", "function offset file line"},
        {"Position", "number time binary address cpu after_exception after_gap"},
        {"Frame", "binary address in_call"},
        {"Ratio", "covered unmeasured total"},
        {"FileCoverage", "name lines functions branches by_line"},
        {"Coverage", "lines functions branches files complete gaps uncounted"},
    }};
    const py::object named_tuple = py::module_::import("collections").attr("namedtuple");
    for (const auto& [name, fields] : records) {
        module.attr(name) = named_tuple(name, fields);
        module.attr(name).attr("__module__") = "cstrace";
    }
    module.attr("UNKNOWN_BINARY") = unknown_binary;
    module.attr("JUMP") = static_cast<int>(Flow::jump);
    module.attr("CALL") = static_cast<int>(Flow::call);
    module.attr("RETURN") = static_cast<int>(Flow::function_return);
    module.attr("EXCEPTION_RETURN") = static_cast<int>(Flow::exception_return);
}

py::object to_python(const std::string& text) {
    PyObject* decoded = PyUnicode_DecodeFSDefaultAndSize(text.data(), static_cast<Py_ssize_t>(text.size()));
    if (decoded == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(decoded);
}

py::object to_python(const Gap& gap) {
    return record("Gap", gap.cause, to_python(gap.detail), to_python(gap.explanation), gap.remedy, gap.count);
}

py::object to_python(const Binary& binary) {
    return record("Binary", to_python(binary.path), to_python(binary.build_id), binary.instructions);
}

py::object to_python(const Thread& thread) {
    return record("Thread", thread.pid, thread.tid, to_python(thread.comm), thread.instructions);
}

py::object to_python(const Function& function) {
    return record("Function", function.binary, function.address, to_python(function.name), function.instructions,
                  function.calls);
}

py::object to_python(const Location& location) {
    return record("Location", to_python(location.function), location.offset, to_python(location.file), location.line);
}

py::object to_python(const Position& position) {
    return record("Position", position.number, position.time, position.binary, position.address, position.cpu,
                  position.after_exception, position.after_gap);
}

py::object to_python(const Frame& frame) { return record("Frame", frame.binary, frame.address, frame.in_call); }

py::object to_python(const Ratio& ratio) { return record("Ratio", ratio.covered, ratio.unmeasured, ratio.total); }

py::object to_python(const FileCoverage& file) {
    return record("FileCoverage", to_python(file.name), to_python(file.lines), to_python(file.functions),
                  to_python(file.branches), filled_array(line_columns, file.by_line));
}

py::object to_python(const Coverage& coverage) {
    return record("Coverage", to_python(coverage.lines), to_python(coverage.functions), to_python(coverage.branches),
                  list_of(coverage.files), coverage.complete, list_of(coverage.gaps), list_of(coverage.uncounted));
}

py::object array_of(const std::vector<Range>& ranges) { return filled_array(range_columns, ranges); }
py::object array_of(const std::vector<Branch>& branches) { return filled_array(branch_columns, branches); }
py::object array_of(const std::vector<Edge>& edges) { return filled_array(edge_columns, edges); }

RunArray::RunArray(size_t size)
    : array(empty_array(run_columns, sizeof(Run), size)), runs(static_cast<Run*>(memory_of(array)), size) {}

bool is_one_text(py::handle value) {
    return py::isinstance<py::str>(value) || py::isinstance<py::bytes>(value) || py::hasattr(value, "__fspath__");
}

std::string text_from(py::handle value) {
    PyObject* encoded = nullptr;
    if (PyUnicode_FSConverter(value.ptr(), &encoded) == 0) throw py::error_already_set();
    return py::reinterpret_steal<py::bytes>(encoded);
}

std::vector<std::string> texts_from(py::handle value) {
    if (is_one_text(value)) return {text_from(value)};
    std::vector<std::string> texts;
    for (const py::handle each : py::iter(value)) texts.push_back(text_from(each));
    return texts;
}

}  // namespace cstrace::python
