cstrace_layer(report USES analysis LIBRARIES pugixml::pugixml)

# The HTML report's template, style and scripts become strings in the program. The scripts are joined in this order.
foreach(name coverage.html coverage.css common.js highlight.js summary.js details.js file.js navigation.js)
  string(REGEX REPLACE ".*\\." "" kind ${name})
  file(READ coverage/page/${name} text)
  string(APPEND page_${kind} "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS coverage/page/${name})
endforeach()
configure_file(coverage/page/coverage_page.h.in generated/report/coverage_page.h @ONLY)
target_include_directories(cstrace_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
