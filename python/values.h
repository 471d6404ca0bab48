// The library's values as Python's: records become named tuples, and long lists become NumPy arrays.
#pragma once

#include <pybind11/pybind11.h>

#include "cstrace/trace.h"

namespace cstrace::python {

namespace py = pybind11;

// Adds the classes of the named tuples, and the constants for Flow.
void define_values(py::module_& module);

// A name need not be UTF-8, so it is decoded as a file name is.
py::object to_python(const std::string& text);
py::object to_python(const Gap& gap);
py::object to_python(const Binary& binary);
py::object to_python(const Thread& thread);
py::object to_python(const Function& function);
py::object to_python(const Location& location);
py::object to_python(const Position& position);
py::object to_python(const Frame& frame);
py::object to_python(const Ratio& ratio);
py::object to_python(const FileCoverage& file);
py::object to_python(const Coverage& coverage);

template <typename Item>
py::list list_of(const std::vector<Item>& items) {
    py::list list;
    for (const Item& item : items) list.append(to_python(item));
    return list;
}

// NumPy is imported when the first array is made, and used only through Python, so any version will do.
py::object array_of(const std::vector<Range>& ranges);
py::object array_of(const std::vector<Branch>& branches);
py::object array_of(const std::vector<Edge>& edges);

struct RunArray {
    explicit RunArray(size_t size);

    py::object array;
    std::span<Run> runs;  // its memory, which is not cleared
};

// Whether it is a str, bytes or an os.PathLike.
bool is_one_text(py::handle value);
std::string text_from(py::handle value);
// From one text, or an iterable of them.
std::vector<std::string> texts_from(py::handle value);

}  // namespace cstrace::python
