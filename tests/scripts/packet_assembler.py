"""Turns ETMv4 and ETE packets, given by name, into bytes.

It is written from the architecture and shares nothing with etm/encoder.h, so that a fault in one cannot hide in the
other. It checks nothing that a decoder should: scripts must be able to say what no trace unit would.
"""
import re

EXCEPTIONS = {'call': 2, 'instruction_fault': 11, 'data_fault': 12, 'irq': 14}
ATOM_PATTERNS = {'NEEE': 0xdc, 'NNNN': 0xdd, 'NENE': 0xde, 'ENEN': 0xdf,
                 'NNNNN': 0xd5, 'NENEN': 0xd6, 'ENENE': 0xd7, 'NEEEE': 0xf5}
LEADING_ATOMS = {'': 0, 'E': 1, 'EE': 2, 'N': 3}  # of mispredict and cancel packets


def uleb(value):
    low, rest = value & 0x7f, value >> 7
    return [low | 0x80, *uleb(rest)] if rest else [low]


class PacketAssembler:
    """Each method is a packet. A script's words are its arguments, and NAME=VALUE is a keyword argument."""

    def __init__(self, labels, thumb):
        self.labels = labels
        self.thumb = thumb

    def assemble(self, text):
        stream = []
        for name, *words in filter(None, map(str.split, re.split(r'[;\n]', text))):
            keywords = dict(word.split('=') for word in words if '=' in word)
            stream += getattr(self, name)(*(word for word in words if '=' not in word), **keywords)
        return bytes(stream)

    def value(self, text):
        """A number, a label, or their sum."""
        return sum(self.labels[term] if term in self.labels else int(term, 0) for term in str(text).split('+'))

    def address_bytes(self, where, size):
        address = self.value(where)
        low = [address >> 1 & 0x7f, address >> 8 & 0xff] if self.thumb else [address >> 2 & 0x7f, address >> 9 & 0x7f]
        return low + [address >> shift & 0xff for shift in range(16, 8 * size, 8)]

    def context_bytes(self, el=0, tid=None):
        info = self.value(el) | 0x20 | (0 if self.thumb else 0x10)
        return [info] if tid is None else [info | 0x80, *self.value(tid).to_bytes(4, 'little')]

    def start(self, where, **context):
        """The four packets with which a trace unit starts."""
        return self.sync() + self.trace_info() + self.trace_on() + self.address_context(where, **context)

    def raw(self, *values):
        return [int(value, 16) for value in values]

    def zeros(self, count):
        return [0] * int(count)

    def sync(self):
        return [0] * 11 + [0x80]

    def trace_info(self, depth=None, threshold=None):
        present = 1 | (4 if depth else 0) | (8 if threshold else 0)
        sections = [byte for field in (depth, threshold) if field for byte in uleb(self.value(field))]
        return [0x01, present, 1 if threshold else 0, *sections]

    def trace_on(self):
        return [0x04]

    def discard(self):
        return [0x00, 0x03]

    def overflow(self):
        return [0x00, 0x05]

    def atoms(self, atoms):
        """One packet, oldest atom first."""
        if len(atoms) <= 3:
            return [(0xf6, 0xd8, 0xf8)[len(atoms) - 1] | sum(1 << i for i, atom in enumerate(atoms) if atom == 'E')]
        if atoms in ATOM_PATTERNS:
            return [ATOM_PATTERNS[atoms]]
        assert re.fullmatch('E{3,23}[EN]', atoms), f'no packet holds {atoms}'
        return [(0xc0 if atoms[-1] == 'E' else 0xe0) + len(atoms) - 4]

    def address(self, where):
        return [0x9b, *self.address_bytes(where, 4)] if self.thumb else [0x9d, *self.address_bytes(where, 8)]

    def short_address(self, where):
        """Bits 8:2. The rest are those of the last address."""
        return [0x95, self.value(where) >> 2 & 0x7f]

    def exact_match(self, age):
        return [0x90 + int(age)]

    def address_context(self, where, **context):
        header, size = (0x83, 4) if self.thumb else (0x85, 8)
        return [header, *self.address_bytes(where, size), *self.context_bytes(**context)]

    def context(self, **context):
        return [0x81, *self.context_bytes(**context)]

    def same_context(self):
        return [0x80]

    def source_address(self, where):
        return [0xb8, *self.address_bytes(where, 8)]

    def exception(self, kind, where=None, also=None):
        """`where` is the preferred return address, and with the word `target` also that of the last branch."""
        number = EXCEPTIONS.get(kind) or int(kind, 0)
        info = (number & 31) << 1 | {None: 0x01, 'target': 0x40}[also]
        return [0x06, *([info] if number < 32 else [info | 0x80, number >> 5]), *(self.address(where) if where else [])]

    def exception_return(self):
        return [0x07]

    def timestamp(self, low_bits):
        return [0x02, *uleb(self.value(low_bits))]

    def cycle_count_1(self, excess, commit=None):
        return [0x0e, *([] if commit is None else uleb(int(commit))), *uleb(int(excess))]

    def cycle_count_2(self, excess, commit=None, under_maxspec=None):
        if under_maxspec is None:
            return [0x0c, int(commit) - 1 << 4 | int(excess)]
        return [0x0d, 15 - int(under_maxspec) << 4 | int(excess)]

    def cycle_count_3(self, excess, commit=1):
        return [0x10 | int(commit) - 1 << 2 | int(excess)]

    def commit(self, count):
        return [0x2d, *uleb(int(count))]

    def mispredict(self, after=''):
        return [0x30 | LEADING_ATOMS[after]]

    def cancel_1(self, count, then=None):
        return [{None: 0x2e, 'mispredict': 0x2f}[then], *uleb(int(count))]

    def cancel_2(self, after=''):
        """Cancels one element, and mispredicts."""
        return [0x34 | LEADING_ATOMS[after]]

    def cancel_3(self, count, after=''):
        """Cancels two to five elements, and mispredicts."""
        return [0x38 | int(count) - 2 << 1 | LEADING_ATOMS[after]]
