cstrace_layer(etm USES base)
