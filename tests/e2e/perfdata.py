"""Takes a perf.data apart and puts it together again, so that tests can turn a real recording into another form."""
import struct
from dataclasses import dataclass

LOST, FORK, SAMPLE, MMAP2, AUX, ITRACE_START, HW_ID = 2, 7, 9, 10, 11, 12, 21
TRACING_DATA, AUXTRACE_INFO, AUXTRACE, COMPRESSED, COMPRESSED2 = 66, 70, 71, 81, 83
COMM_EXEC = 1 << 13
TRUNCATED, COLLISION, RAW = 1, 8, 0x100


@dataclass
class Record:
    type: int
    body: bytes
    misc: int = 0
    payload: bytes = b''

    def __bytes__(self):
        return struct.pack('<IHH', self.type, self.misc, 8 + len(self.body)) + self.body + self.payload

    def words(self):
        return list(struct.unpack(f'<{len(self.body) // 8}Q', self.body))

    def set_word(self, index, value):
        self.body = self.body[:8 * index] + struct.pack('<Q', value) + self.body[8 * index + 8:]


class PerfData:
    def __init__(self, path):
        data = path.read_bytes()
        start, size = struct.unpack_from('<QQ', data, 40)
        self.head = data[:start]
        self.records = []
        at = start
        while at < start + size:
            kind, misc, length = struct.unpack_from('<IHH', data, at)
            end = at + length + (struct.unpack_from('<Q', data, at + 8)[0] if kind == AUXTRACE else 0)
            self.records.append(Record(kind, data[at + 8:at + length], misc, data[at + length:end]))
            at = end
        count = int.from_bytes(data[72:104], 'little').bit_count()
        self.features = [data[offset:offset + length]
                         for offset, length in struct.iter_unpack('<QQ', data[at:at + 16 * count])]

    def first(self, kind):
        return next(record for record in self.records if record.type == kind)

    def drop(self, kind):
        self.records = [record for record in self.records if record.type != kind]

    def set_in_first_event(self, offset, value):
        """Sets a 32-bit field of its perf_event_attr."""
        at = struct.unpack_from('<Q', self.head, 24)[0] + offset
        self.head = self.head[:at] + struct.pack('<I', value) + self.head[at + 4:]

    def add_last_feature(self, bit, content):
        bits = int.from_bytes(self.head[72:104], 'little') | 1 << bit
        self.head = self.head[:72] + bits.to_bytes(32, 'little') + self.head[104:]
        self.features.append(content)

    def write(self, path, hole=0):
        """`hole` puts that many bytes, which take no room on disk, into a record of no interest before the others."""
        with open(path, 'wb') as file:
            file.write(self.head)
            for _ in range(0, hole, 1 << 30):
                file.write(bytes(Record(TRACING_DATA, struct.pack('<Q', 1 << 30))))
                file.seek(1 << 30, 1)
            file.writelines(bytes(record) for record in self.records)
            end = file.tell()
            offset = end + 16 * len(self.features)
            for feature in self.features:
                file.write(struct.pack('<QQ', offset, len(feature)))
                offset += len(feature)
            file.writelines(self.features)
            file.seek(48)
            file.write(struct.pack('<Q', end - len(self.head)))
        return path


def unframe(frames):
    """The bytes of the one source in CoreSight frames."""
    data, current = bytearray(), 0
    for at in range(0, len(frames), 16):
        frame = frames[at:at + 16]
        for i in range(0, 15, 2):
            extra, owner = frame[15] >> i // 2 & 1, current
            if frame[i] & 1:
                current = frame[i] >> 1
                owner = owner if extra else current
            elif current:
                data.append(frame[i] | extra)
            if owner and i < 14:
                data.append(frame[i + 1])
    return bytes(data)


def zstd_frame(data, zeros=0):
    """A zstd frame that holds `data` uncompressed, and then that many zeros in almost no room."""
    size = 128 << 10
    blocks = [(len(data[at:at + size]) << 3).to_bytes(3, 'little') + data[at:at + size]
              for at in range(0, len(data), size)]
    blocks += [(min(size, zeros - at) << 3 | 2).to_bytes(3, 'little') + b'\0' for at in range(0, zeros, size)]
    return b'\x28\xb5\x2f\xfd\x00\x58' + b''.join(blocks) + b'\x01\0\0'
