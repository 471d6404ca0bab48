cstrace_layer(decode USES tracefile disasm LIBRARIES ${OPENCSD_C_API} ${OPENCSD})
