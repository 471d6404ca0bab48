cstrace_layer(report USES analysis LIBRARIES pugixml::pugixml)

# The HTML report's template, style and script become strings in the program.
foreach(kind html css js)
  file(READ coverage/page/coverage.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS coverage/page/coverage.${kind})
endforeach()
configure_file(coverage/page/coverage_page.h.in generated/report/coverage_page.h @ONLY)
target_include_directories(cstrace_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
