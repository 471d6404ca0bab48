// Seven frames of one function are on the stack when it throws, and the third from main catches.
volatile int effect;

extern "C" [[gnu::noinline]] void after_catch() { effect = effect + 1; }

extern "C" [[gnu::noinline]] void descend(int depth) {
    if (depth == 0) throw 1;
    if (depth == 4) {
        try {
            descend(depth - 1);
        } catch (int) {
            after_catch();
        }
    } else {
        descend(depth - 1);
    }
    effect = effect + 1;
}

int main() try { descend(6); } catch (int) {
    return 1;
}
