cstrace_layer(report USES decode LIBRARIES pugixml::pugixml)

# The HTML report's template, style and script become strings in the program.
foreach(kind html css js)
  file(READ html/coverage.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/coverage.${kind})
endforeach()
configure_file(html/coverage_page.h.in generated/report/coverage_page.h @ONLY)
target_include_directories(cstrace_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
