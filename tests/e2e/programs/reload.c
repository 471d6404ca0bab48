// Loads each library that is named, under one path and in turn, and calls its f(). The first argument is the rounds.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
    for (int round = atoi(argv[1]); round > 0; --round) {
        for (int i = 2; i < argc; ++i) {
            unlink("plug.so");
            if (link(argv[i], "plug.so") != 0) return 1;
            void* library = dlopen("./plug.so", RTLD_NOW);
            ((void (*)(void))dlsym(library, "f"))();
            dlclose(library);
        }
    }
    return 0;
}
