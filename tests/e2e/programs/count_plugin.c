// A QEMU plugin that counts how often each instruction starts: the truth for emulated recordings. It shares no code
// with the recorder's plugin, and can be loaded beside it to count the very same run.
//
// Its argument is out=FILE, a zero-filled file that it maps, so that counts survive forks and crashes. The file holds
// the number of entries and then the entries, one for each translation of an instruction.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry {
    uint64_t inode;  // 0 for anonymous memory
    uint64_t file_offset;
    uint64_t count;
};

// QEMU before 9.0, which has no scoreboards, takes only version 1, and later ones take only 2 and above.
int qemu_plugin_version;
__attribute__((weak)) void* qemu_plugin_scoreboard_new(size_t element_size);
__attribute__((constructor)) static void choose_version(void) {
    qemu_plugin_version = qemu_plugin_scoreboard_new ? 2 : 1;
}

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void*));
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, void (*callback)(uint64_t, unsigned, int64_t, int64_t));
void qemu_plugin_register_vcpu_insn_exec_cb(void* instruction, void (*callback)(unsigned, void*), int flags,
                                            void* data);
size_t qemu_plugin_tb_n_insns(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
void* qemu_plugin_insn_haddr(const void* instruction);

static struct {
    uint64_t size;
    struct entry entries[];
} * table;
static uint64_t start, end, offset, inode;  // of the last mapping looked up

static void look_up(uint64_t address) {
    FILE* maps = fopen("/proc/thread-self/maps", "r");
    char line[4200];
    while (fgets(line, sizeof line, maps)) {
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64, &start, &end, &offset, &inode);
        if (address < end) break;
    }
    fclose(maps);
}

static void on_instruction(unsigned cpu, void* count) {
    (void)cpu;
    __atomic_fetch_add((uint64_t*)count, 1, __ATOMIC_RELAXED);
}

static void on_translation(uint64_t id, void* block) {
    (void)id;
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
        void* instruction = qemu_plugin_tb_get_insn(block, i);
        const uint64_t address = (uint64_t)qemu_plugin_insn_haddr(instruction);
        if (address < start || address >= end) look_up(address);
        struct entry* entry = &table->entries[__atomic_fetch_add(&table->size, 1, __ATOMIC_RELAXED)];
        *entry = (struct entry){inode, address - start + offset, 0};
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_instruction, 0, &entry->count);
    }
}

static void on_system_call_return(uint64_t id, unsigned cpu, int64_t number, int64_t result) {
    (void)id, (void)cpu, (void)result;
    if (number == 222) end = 0;  // mmap
}

int qemu_plugin_install(uint64_t id, const void* info, int argc, char** argv) {
    (void)info;
    const int file = argc == 1 ? open(argv[0] + strlen("out="), O_RDWR) : -1;
    table = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_system_call_return);
    return table == MAP_FAILED;
}
