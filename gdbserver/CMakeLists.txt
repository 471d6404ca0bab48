cstrace_layer(gdbserver USES analysis LIBRARIES pugixml::pugixml)
