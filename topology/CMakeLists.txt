cstrace_layer(topology USES base)
