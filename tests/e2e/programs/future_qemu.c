// Loads a plugin as a QEMU with a plugin API from the future would. Its exit status is the plugin's answer.
#include <dlfcn.h>
#include <stdint.h>

struct info {
    const char* target_name;
    int oldest_api;
    int api;
};

int main(int argc, char** argv) {
    void* plugin = argc == 2 ? dlopen(argv[1], RTLD_LAZY) : 0;
    if (!plugin) return 99;
    int (*install)(uint64_t, const struct info*, int, char**) = dlsym(plugin, "qemu_plugin_install");
    return install(1, &(struct info){"aarch64", 2, 60}, 1, (char*[]){"probe=on"});
}
