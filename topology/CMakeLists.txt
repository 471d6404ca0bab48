cstrace_layer(topology USES etm)
