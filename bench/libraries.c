// Loads libraries and calls each once. Built with -shared, it is such a library.
//
//     libraries LIBRARY...
#include <dlfcn.h>

int next_number(int number) { return number + 1; }

int main(int argc, char** argv) {
    for (int i = 1; i < argc;) {
        void* library = dlopen(argv[i], RTLD_NOW);
        if (!library) return 1;
        i = ((int (*)(int))dlsym(library, "next_number"))(i);
    }
    return 0;
}
