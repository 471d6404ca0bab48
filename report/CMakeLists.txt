cstrace_layer(report USES decode LIBRARIES pugixml::pugixml)
