// launch HOW COMMAND...: runs a command in a state that busybox cannot set up.
//   group     in a process group of its own, which Ctrl-Z's signal can stop
//   perfmon   as root, but with CAP_PERFMON alone
//   powerless as root, with no capability
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

// Root regains at exec whatever is in the bounding set.
static void keep_only(int wanted) {
    for (int capability = 0; capability <= CAP_LAST_CAP; capability++) {
        if (capability != wanted) prctl(PR_CAPBSET_DROP, capability);
    }
}

int main(int argc, char** argv) {
    if (argc < 3) return 2;
    if (strcmp(argv[1], "group") == 0) {
        setpgid(0, 0);
    } else {
        keep_only(strcmp(argv[1], "perfmon") == 0 ? CAP_PERFMON : -1);
    }
    execvp(argv[2], argv + 2);
    return 127;
}
