cstrace_layer(analysis USES decode)
