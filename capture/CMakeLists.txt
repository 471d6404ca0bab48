cstrace_layer(capture USES topology tracefile disasm)
